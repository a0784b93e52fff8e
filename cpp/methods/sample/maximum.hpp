// F(y) for a drawn labeling, and whether the labeling is one of those that are counted instead.
#pragma once

#include <optional>

#include "data/design.hpp"
#include "methods/sample/labeling_fit.hpp"

namespace shtarkov::sampling {

// The `resolution` of a LabelingFit on this design.
double resolution(const Design& design);

// A loss this near the saturated one may belong to a perfectly fitted labeling.
inline constexpr double nearly_perfect = 0.3;

struct FitOptions {
  double factor;  // multiplies the metric
  double tolerance;
  bool refits = false;  // repeat the fit by the solver that can turn to the caller's columns
};

// -F(y), from the fit's weights on. `multiplier` is a guess at that of a ball, and is updated.
Minimum minimum_of(const Design& design, const Labels& labels, LabelingFit& fit,
                   const Gaussian& metric, const FitOptions& options, double& multiplier);

// The same for unbounded weights; or nothing if the rows with both labels are independent, and a
// boundary through them separates all the others.
std::optional<Minimum> minimum_unless_perfect(const Design& design, const Labels& labels,
                                              LabelingFit& fit, const Gaussian& metric,
                                              const FitOptions& options);

}  // namespace shtarkov::sampling

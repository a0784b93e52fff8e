// F(y) for a drawn labeling, and whether the labeling is one of those that are counted instead.
#pragma once

#include "data/design.hpp"
#include "methods/sample/labeling_fit.hpp"

namespace shtarkov::sampling {

// The `resolution` of a LabelingFit on this design.
double resolution(const Design& design);

// `minimum` if its error is within the tolerance. Otherwise the minimum by the lane solver, which
// can turn to the caller's own columns. `factor` multiplies the metric.
Minimum certified(Minimum minimum, Design design, const Labels& labels, double factor,
                  double tolerance);

// Are the rows with both labels independent, and does a boundary through them separate all the
// others? `w` is a guess at that boundary.
bool is_perfect(const Design& design, const Labels& labels, Vector w);

}  // namespace shtarkov::sampling

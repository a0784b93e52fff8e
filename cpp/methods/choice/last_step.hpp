// The fits behind the last-step NML probabilities: the training rows and one more, the query, under
// each of its two labels.
#pragma once

#include <vector>

#include "data/design.hpp"

namespace shtarkov {

// The fit to the training rows alone, from which each refit starts.
struct TrainedFit {
  Design design;  // penalized, not a ball
  const double* labels;
  const double* weights;
  const double* covariance;  // the inverse of the Hessian there, penalty included
};

// Each objective is within this of the minimum.
inline constexpr double refit_tolerance = 1e-10;

// For each of `count` queries (row-major, in the coordinates of the design), the least loss plus
// penalty with the label 0, then with the label 1. NaN marks a refit that did not converge.
std::vector<double> refit_with_queries(const TrainedFit& fit, const double* queries, Index count,
                                       int threads);

}  // namespace shtarkov

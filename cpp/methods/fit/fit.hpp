// One fit of a table: penalized, or in a ball.
#pragma once

#include <vector>

#include "data/dataset.hpp"
#include "data/design.hpp"

namespace shtarkov {

enum class Objective {
  // The loss and any penalty. With no penalty, stops as soon as every row is on its own side.
  loss,
  // The logarithm of the loss, in a ball. It has the same minimizer, and cannot underflow.
  log_loss,
};

struct Solution {
  std::vector<double> w;  // of the standardized columns, the intercept first
  double loss;            // without the penalty
  double least_margin;    // NaN if it was not needed
  bool converged;
  bool separated;  // stopped early, at a w that puts every row on its own side
  bool binding;    // the ball's multiplier is positive
  // Proved: the columns that carry something are independent, and no direction separates any rows.
  bool overlaps;
  double uncertainty;  // the relative rounding error of the last Newton system
  double objective;    // the minimum, with any penalty
};

// `start` may be null. The fit has converged when its objective is within `tolerance` of the
// minimum, relative to the loss.
Solution fit(const Dataset& data, const WeightClass& weights, Objective objective,
             const double* start, double tolerance, int threads);

}  // namespace shtarkov

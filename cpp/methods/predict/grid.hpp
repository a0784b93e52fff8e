// Places the atoms of a mixture on a grid that follows the Fisher metric.
//
// The grid is a nest of trapezoid rules, coordinate 0 innermost. Each takes steps of a fixed number
// of standard deviations, and the steps vary smoothly, so the sum over atoms is the integral over
// the prior to about exp(-2 pi^2 / spacing^2).
#pragma once

#include <span>
#include <vector>

#include "data/design.hpp"

namespace shtarkov {

inline constexpr int largest_grid_dimension = 4;

struct GridPlan {
  std::span<const double> labels;  // those seen so far
  Index until;                     // fine enough for the posterior after this many labels
  const double* start;             // a point, best near the posterior's mode
  double depth;                    // covers the fits within this many nats of the best
  double spacing;                  // in standard deviations
  Index budget;                    // of points visited
  // No step is refined below about this share of |w|. The grid then samples the rows' boundaries
  // instead of resolving them.
  double blur = 0;
  const double* ball = nullptr;  // if given, the prior suits the weights with ball.w^2 <= 1
};

// The table of an Atoms, weighted by prior and likelihood; empty if the budget does not suffice.
// Each factor starts as the correction to Jeffreys' prior, which is near 1 where that prior serves.
// The design has a penalty and columns of unit mean square. Only an intercept may be free.
std::vector<double> build_grid(const Design& design, const GridPlan& plan);

}  // namespace shtarkov

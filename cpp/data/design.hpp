// The problem that every method solves: rows z_t and a class of weights a, with
//   loss(a) = sum_t softplus(z_t.a) - y_t z_t.a
// minimized either with the penalty (1/2) sum_j metric_j a_j^2 added, or over the ellipsoid
// sum_j metric_j a_j^2 <= 1. A coordinate whose metric is zero is free.
#pragma once

#include "data/rows.hpp"

namespace shtarkov {

struct WeightClass {
  const double* metric;
  int dimension;
  bool ball;

  bool unbounded() const {
    return std::all_of(metric, metric + dimension, [](double entry) { return entry == 0; });
  }
};

// Rows that agree to this relative distance are tied, where the weights are all but unbounded.
inline constexpr double tie_resolution = 1e-14;

// The same problem on the caller's own columns, with a row for each row of its design.
struct Source {
  const double* entries = nullptr;  // row-major; null if there are none to turn to
  int columns = 0;
  bool intercept = false;
  double metric_root = 0;  // the metric of every column is its square
  bool ball = false;
  bool nearly_redundant = false;  // some column is close to the span of the others
  bool near_ties = false;  // see Scales; rows then tie only to within the rounding of their entries
};

// Rows whose columns are orthonormal, each row taken as often as it is counted.
struct Design : Rows<double> {
  WeightClass weights;
  double row_error = 0x1p-52;  // relative to each row's largest entry
  // False where a column has two scales: rows that tie here may then be far apart in the source.
  bool resolves_ties = true;
  Source source;
  const double* label_errors = nullptr;  // for each row, if labels are fractions that were rounded

  Design(const double* entries, Index size, WeightClass weights, const double* counts = nullptr)
      : Rows{entries, size, weights.dimension, counts}, weights(weights) {}

  int dimension() const { return columns; }
  // NewtonOptions::noise for rows that were rounded once.
  double noise() const { return 4e-16 * total_count(); }
};

}  // namespace shtarkov

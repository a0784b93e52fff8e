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

// Rows whose columns are orthonormal, each row taken as often as it is counted.
struct Design : Rows<double> {
  WeightClass weights;

  Design(const double* entries, Index size, WeightClass weights, const double* counts = nullptr)
      : Rows{entries, size, weights.dimension, counts}, weights(weights) {}

  int dimension() const { return columns; }
  // NewtonOptions::noise for rows that were rounded once.
  double noise() const { return 4e-16 * double(size); }
};

}  // namespace shtarkov

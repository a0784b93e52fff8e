// The parametric bootstrap: maximum-likelihood fits to labels drawn at given probabilities.
#pragma once

#include "data/dataset.hpp"

namespace shtarkov {

struct Refits {
  Dataset data;  // its labels are not read, and its counts are whole
  const double* probabilities;
  const double* start;
  double tolerance;
  std::uint64_t seed;
};

// For each shard from `first` on, writes a row: the coefficients, then 1 or 0 for whether the
// labels are proved to overlap, and for whether they are completely separated.
void refit(const Refits& refits, Index first, Index count, int threads, double* rows);

}  // namespace shtarkov

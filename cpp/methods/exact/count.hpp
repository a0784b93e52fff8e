// The Shtarkov sum with one solve for each value of s = X'y, weighted by its number of labelings.
#pragma once

#include "data/design.hpp"
#include "methods/exact/count_table.hpp"
#include "methods/exact/term_sum.hpp"

namespace shtarkov {

struct Counting {
  Design design;  // the distinct rows, with the errors of their labels
  Lattice lattice;
  // Row-major, like the steps. Labels count/2 + spread (s - mean s), fractional, have the sum s.
  const double* spread;
  const double* first_table;  // CountTables::build(0)
  Index shard_width;          // values of coordinate 0 in a shard
  double tolerance;           // for each F
  double log_scale;           // every term is divided by its exponential, to stay in range
  // Negative to sum every labeling. Otherwise only those whose number of ones is this far from T/2,
  // on one side. That number must be a linear function of s.
  double imbalance = -1;
};

// Fills sums[0 .. count) for the shards from `first` on. Flipping every label mirrors s about its
// mean, so the shards need only cover the lower half of coordinate 0, middle included.
void count_labelings(const Counting& counting, Index first, Index count, int threads,
                     TermSum* sums);

}  // namespace shtarkov

// The Shtarkov sum by solving for every labeling.
#pragma once

#include "data/design.hpp"
#include "methods/exact/term_sum.hpp"

namespace shtarkov {

// Flipping every label leaves a term unchanged, so one label is held fixed and the other
// 2^(T-1) labelings are cut into 2^shard_bits shards.
struct Enumeration {
  Design design;
  int shard_bits;
  double tolerance;  // for the mean error of F, weighted by the terms; with `terms`, for each F
};

// Fills sums[0 .. count) for the shards from `first` on. `terms`, unless null, has 2^(T-1) entries
// and receives the terms of those shards: bit t of the index is label t, and the last label is 0.
void enumerate(const Enumeration& enumeration, Index first, Index count, int threads, TermSum* sums,
               double* terms = nullptr);

// The labelings with a given number of ones, which is at most half of the rows.
struct SliceEnumeration {
  Design design;
  Index ones;
  Index labelings;  // how many there are
  Index shard_size;
  double tolerance;  // for each F
  double log_scale;  // every term is divided by its exponential, to stay in range
};

void enumerate_slice(const SliceEnumeration& slice, Index first, Index count, int threads,
                     TermSum* sums);

}  // namespace shtarkov

// Unbiased estimates of the Shtarkov sum. Weights w come from a prior g, labels y from P(. | w),
// and the draw counts exp F(y) / m(y), where the evidence m(y) is the integral of P(y | w) g(w).
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/design.hpp"

namespace shtarkov::sampling {

// What one draw may spend. Any choice is unbiased; more lowers the variance.
struct Effort {
  int candidates;       // for w, of which one is kept by its weight
  int attempts;         // at each candidate, of which one is kept by its chance of `positives` ones
  bool smooths;         // refit the posterior to a likelihood that is smoothed by its variance
  int points;           // from each component's posterior, to estimate m(y)
  int screened;         // cheap points from which each of those is picked; or 0
  bool single;          // form Hessians in single precision
  bool refits = false;  // repeat each fit by the solver that can turn to the caller's columns
};

// Labelings that the caller counts in another way, and which weigh nothing here.
enum class Counted {
  none,
  constant,  // all zeros and all ones
  perfect,   // those that `count_perfect` sums
};

struct Sampling {
  Design design;
  std::vector<const double*> components;  // of g, from `build_component`, the narrowest first
  std::span<const double> shares;         // of the components; they add up to 1
  // A wide component can have most of its mass where its draws rarely go, and would then take its
  // share of labelings that it does not draw. So each counts only as far as those before it leave
  // the log of m(y) / exp F(y) below its level. Any levels are unbiased if the first is infinite.
  std::span<const double> log_levels;
  std::span<const double> factors;  // a sum is estimated for each of these times the metric
  Effort effort;
  Counted counted;
  double positives;  // the number of ones in the labelings to sum; negative for all labelings
  double tolerance;  // of each fit
  std::uint64_t seed;
  std::uint64_t first_draw;  // numbers the random streams
  Index shard_records;
  Index record_draws;
};

// A record starts with the `RecordMeans` of each factor. The rest describes its last draw: the log
// weight that came with w; the effective share of the points; the work spent, in Hessians; and for
// each component, the log of its own evidence over the mixture's.
Index record_size(const Sampling& sampling, bool described);

void draw_records(const Sampling& sampling, bool described, Index first, Index count, int threads,
                  double* records);

}  // namespace shtarkov::sampling

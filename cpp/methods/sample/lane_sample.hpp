// The estimator of sample.hpp for weights that have one scale. It makes a draw in
// each lane, in single precision, from a `PowerPrior`, and needs one or two Hessians for it.
#pragma once

#include <cstdint>
#include <span>

#include "methods/sample/sample.hpp"

namespace shtarkov::sampling {

struct LaneSampling {
  Design design;
  const double* precision;  // these five make a PowerPrior
  const double* influences;
  int power;
  double width;
  double softness;                  // of the fade, in the squared norm of a ball; 0 for none
  int candidates;                   // for w, of which one is kept by its weight
  int pairs;                        // of opposite points from the posterior, to estimate m(y)
  int sweeps;                       // of expectation propagation, towards that posterior
  std::span<const double> factors;  // a sum is estimated for each of these times the metric
  Counted counted;
  double tolerance;  // of each fit
  std::uint64_t seed;
  std::uint64_t first_draw;  // numbers the random streams
  Index shard_records;
  Index record_draws;
};

// A record starts like that of `draw_records`. The rest describes its last draw: the log weight
// that came with w; the effective share of the points; the multiplications that its fits took; 1 if
// it was refitted in double precision; and the derivatives of log m(y) in the power, in the log of
// the width, and in the log of each precision.
Index record_size(const LaneSampling& sampling, bool described);

void draw_in_lanes(const LaneSampling& sampling, bool described, Index first, Index count,
                   int threads, double* records);

}  // namespace shtarkov::sampling

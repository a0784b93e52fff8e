// Unbiased estimates of the Shtarkov sum. Weights w come from a prior g, labels y from P(. | w),
// and the draw counts exp F(y) / m(y), where m(y) is the integral of P(y | w) g(w).
#pragma once

#include <cstdint>

#include "data/design.hpp"

namespace shtarkov {

// g(w) = exp(-sum_j precision_j w_j^2 / 2) crowd(w)^power fence(w), where
// crowd(w) = 1 + sum_t influence_t exp(-(z_t.w)^2 / (2 width)) counts the rows near the boundary.
// The second factor stands in for the root of the determinant of the Fisher information.
// fence(w) falls from 1 to 0 just outside a ball, as |w|^2 in `metric` moves by a few `softness`.
struct Prior {
  const double* precision;
  const double* influence;
  const double* log_influence;
  int power;
  double width;
  double softness;  // 0 for no fence
  const double* metric;
};

// What one draw may spend. Any choice is unbiased; more lowers the variance.
struct Effort {
  int candidates;  // draws from the prior, of which one is kept by its weight
  int sweeps;      // of expectation propagation, towards the posterior of w
  int points;      // that estimate m(y); a multiple of point_group
  int stages;      // of tempering; 1 is plain importance sampling
  bool single;     // work in single precision
};

struct Sampling {
  Design design;
  Prior prior;
  Effort effort;
  bool skip_separable;  // the caller counts the separable labelings, so they weigh nothing
  double tolerance;     // of each solve
  std::uint64_t seed;
  std::uint64_t first_stream;  // draw i uses the stream first_stream + i
  Index shard_draws;           // a multiple of 16, the widest pack
  bool skip_constant = false;  // as skip_separable, for the labelings of all zeros and all ones
};

inline constexpr int point_group = 4;

// The columns of a draw's record. Those from `by_power` on are the derivatives of log m(y): in the
// power, in log width, in an exponent on the influences, and in the log of each precision.
namespace record {
enum : int {
  log_weight,
  log_ratio,
  solve_error,
  overlap,
  by_power,
  by_width,
  by_influence,
  by_precision
};
}

// Writes record::by_precision + dimension numbers for each draw of `count` shards from `first`.
void record_draws(const Sampling& sampling, Index first, Index count, int threads, double* records);

// Sums over a shard's draws, with x = exp(log weight - reference).
struct WeightSums {
  double first, second, third;  // powers of x - 1
  double error;                 // x times the relative error that its solve allows
};

void sum_draws(const Sampling& sampling, double reference, Index first, Index count, int threads,
               WeightSums* sums);

}  // namespace shtarkov

// Jeffreys' integral, J = integral of sqrt(det(H(a) / 2 pi)) exp(-penalty(a)) da. It follows the
// Shtarkov sum closely where rows outnumber weights, and needs no fit. It steers searches: log J is
// never reported as a regret.
#pragma once

#include <vector>

#include "loss/lane_model.hpp"

namespace shtarkov {

struct JeffreysEstimate {
  double log_integral;
  double effective_draws;  // (sum of weights)^2 / sum of squared weights
};

// Importance sampling from fixed draws, which makes the estimate smooth in the penalty.
class JeffreysIntegral {
  using V = Pack<double>;

 public:
  // `rows` has orthonormal columns; with an intercept, column 0 is constant. `draws` has `count`
  // numbers for each column: standard logistic for the intercept, standard normal for the others.
  // `count` is a multiple of 8, which fills the packs of every processor.
  JeffreysIntegral(const Rows<double>& rows, bool intercept, const double* draws, int count);

  // The metric is positive, but for the intercept's zero.
  JeffreysEstimate estimate(const double* metric);

 private:
  void settle_shape();
  void place_tilts();
  V draw_weights(int first);

  LaneModel<V> model_;
  Factor<V> factor_;
  const double* draws_;
  int count_, d_, first_penalized_;
  double size_;
  std::vector<double> spreads_;  // each weight's share in the variance of a row's log-odds
  double effective_rank_ = 0, exponent_ = 0;
  std::vector<double> tilts_, log_normalizers_;
  std::vector<V> w_, gradient_;
};

}  // namespace shtarkov

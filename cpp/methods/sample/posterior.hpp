// A Gaussian K near the posterior P(y | w) g(w). It must depend on the labels alone; its accuracy
// affects only the variance of the estimate.
#pragma once

#include "methods/sample/labeling_fit.hpp"

namespace shtarkov::sampling {

struct Posterior {
  static constexpr double mode_tolerance = 0.2;
  // One round of smoothing is enough unless some predictor's deviation is this large. Beside the
  // wall of a far larger row, each round gains only half the missing digits of the width.
  static constexpr double one_round_deviation = 30, settled_widening = 2;
  static constexpr int most_rounds = 8;

  explicit Posterior(int dimension) : mean(dimension), root(dimension) {}

  Vector mean;
  Root root;  // of the precision
  double log_constant = 0;

  void draw(Streams& random, int dimension, Vector& w) const {
    random.fill_normal(w, dimension);
    root.solve(w);
    add_multiple(w, 1, mean);
  }

  double log_density(const Vector& w, Vector& work) const {
    return log_constant - root.squared_distance(w, mean, work) / 2;
  }

  // Laplace's approximation is poor where the labels nearly separate: it sits on the edge of their
  // region, with half its mass outside. So the fit is repeated with each row's likelihood averaged
  // over its predictor's variance v, which is about the same as scaling the row by (1 + pi v /
  // 8)^-1/2. This starts at the fit's weights, and leaves them at the mode.
  void approximate(const Gaussian& prior, bool smooths, const Columns& columns, LabelingFit& fit,
                   Vector& variances) {
    fit.penalized(prior, 1, mode_tolerance);
    const Vector mode = fit.w;
    for (int round = 0; smooths && round < most_rounds; ++round) {
      fit.hessian.inverse_forms(columns, variances);
      V widest{}, widening{};
      for (std::size_t k = 0; k < variances.size(); ++k) {
        const V deviation = sqrt(1 + variances[k] / bump_variance);
        widest = max(widest, deviation);
        widening = max(widening, deviation * fit.gains[k]);
        fit.gains[k] = min(1 / deviation, sqrt(fit.gains[k] / deviation));  // damped as it rises
      }
      if (round > 0 && max_lane(widening) < settled_widening) break;
      fit.penalized(prior, 1, mode_tolerance);
      if (max_lane(widest) < one_round_deviation) break;
    }
    mean = std::exchange(fit.w, mode);
    root = fit.hessian;
    log_constant = root.log_determinant();
    if (smooths) std::ranges::fill(fit.gains, broadcast<V>(1));
  }
};

}  // namespace shtarkov::sampling

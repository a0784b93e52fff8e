// What one row contributes to a Shtarkov sum, given what the other rows say about it.
//
// Without the row, let the maximizer have the linear predictor m there, and let v = x' H^-1 x.
// Adding the row with the label 1 and refitting multiplies exp F by
//   psi(m, v) = max_z expit(z) exp(-(z - m)^2 / (2 v)).
// Over the labelings of the other rows, m is taken to be normal.
#pragma once

#include "methods/predict/logistic_normal.hpp"

namespace shtarkov {

template <class V>
struct RowFactor {
  V log_mean;   // log E psi
  V slope;      // its derivative in the mean of m
  V curvature;  // minus its second derivative
  V stiffness;  // the mean of -(log psi)'' under the weight psi: what the row adds to H
};

// psi(., v) is a distribution function: the logistic one at v = 0, and a mirrored Rayleigh one as v
// grows. It is replaced by that of logistic + normal - Rayleigh + constant, with nearly the same
// first three cumulants, whose mean over m has a closed form.
template <class V>
class RefitGain {
  using S = ScalarOf<V>;

 public:
  // `variance` is that of m.
  SHTARKOV_INLINE RefitGain(V variance, V v) : total_(variance + v) {
    // The mean of the law is -v / 4 at first and -sqrt(pi v / 2) at last; this joins the two.
    const V root = sqrt(2.25 + v * (2 / pi)), ratio = 1 / (2.5 + root);
    const V to_scale = 1 / sqrt(v + 2), to_normal = 0.5 / sqrt(v + 1);
    scale_ = v * to_scale;
    scale_rate_ = to_scale * (1 - scale_ * to_scale / 2);
    normal_ = variance + v * to_normal;
    normal_rate_ = to_normal * (1 - 2 * v * to_normal * to_normal);
    shift_ = v * ratio - rayleigh_mean * scale_;
    shift_rate_ = ratio * (1 - v * ratio / (pi * root)) - rayleigh_mean * scale_rate_;
    for (int k = 0; k < terms; ++k) {
      const V narrow = normal_ + S(1 / (Logistic::steepness[k] * Logistic::steepness[k]));
      narrow_[k] = sqrt(narrow);
      to_narrow_[k] = 1 / narrow_[k];
      to_wide_[k] = 1 / sqrt(narrow + scale_ * scale_);
    }
  }

  // For the label 1, where m has this mean.
  SHTARKOV_INLINE RowFactor<V> operator()(V mean) const {
    // psi(m, v) = exp(m + v / 2) psi(-m - v, v) gives the far tail, where the closed form is poor.
    const auto reflected = mean < -total_ / 2;
    const V x = select(reflected, -mean - total_, mean) + shift_;
    const auto below = x < 0;
    // The widest term is taken out of the sums, which would otherwise underflow.
    const V offset = select(below, (x * to_wide_[0]) * (x * to_wide_[0]) / 2, V{});
    const auto gaussian = [&](V u) {
      return exp_in_range(min(max(offset - u * u / 2, broadcast<V>(least_exponent)), V{}));
    };
    V mass{}, first{}, second{}, rayleigh{};
#pragma GCC unroll 8
    for (int k = 0; k < terms; ++k) {
      const V u = x * to_narrow_[k], precision = to_wide_[k] * to_wide_[k];
      const V density = gaussian(u) * S(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
      const V tail = density * Logistic::mills_ratio(abs(u));
      const V inner_tail = density * Logistic::mills_ratio(abs(u) * scale_ * to_wide_[k]);
      // What the Rayleigh term adds to the normal distribution function, over its scale.
      const V added =
          to_wide_[k] * select(below, gaussian(x * to_wide_[k]) - inner_tail, inner_tail);
      const V derivative = (density * narrow_[k] - x * scale_ * added) * precision;
      mass += S(Logistic::share[k]) * (select(below, tail, 1 - tail) + scale_ * added);
      first += S(Logistic::share[k]) * derivative;
      second -= S(Logistic::share[k]) * (scale_ * added + x * derivative) * precision;
      rayleigh += S(Logistic::share[k]) * added;
    }
    const V inverse = 1 / mass, slope = first * inverse;
    // d/dv log psi = (log psi)'^2 / 2, so the stiffness is (2 d/dv - d^2/dm^2) E psi over E psi.
    const V stiffness = 2 * scale_rate_ * rayleigh + 2 * shift_rate_ * first +
                        (2 * scale_ * scale_rate_ + normal_rate_ - 1) * second;
    return {log(mass) - offset + select(reflected, mean + total_ / 2, V{}),
            select(reflected, 1 - slope, slope), slope * slope - second * inverse,
            stiffness * inverse};
  }

 private:
  using Logistic = LogisticNormal<V>;
  static constexpr int terms = Logistic::terms;
  static constexpr double least_exponent = -40;  // keeps clear of subnormal numbers
  static constexpr S pi = std::numbers::pi_v<S>;
  static constexpr S rayleigh_mean = 1.2533141373155003;  // sqrt(pi / 2)

  V total_;
  V scale_, normal_, shift_;  // of the Rayleigh term; the normal variance; the constant
  V scale_rate_, normal_rate_, shift_rate_;  // their derivatives in v
  V narrow_[terms], to_narrow_[terms], to_wide_[terms];
};

// The factor of a row whose label is still open: the sum of those of its two labels. `zero` is the
// factor of the label 1 at minus the mean, so its slope has the wrong sign.
template <class V>
SHTARKOV_INLINE RowFactor<V> either(const RowFactor<V>& zero, const RowFactor<V>& one) {
  const V log_odds = one.log_mean - zero.log_mean, p = expit(log_odds),
          gap = one.slope + zero.slope;
  return {max(zero.log_mean, one.log_mean) + softplus(negative_abs(log_odds)), p * gap - zero.slope,
          zero.curvature + p * (one.curvature - zero.curvature) - p * (1 - p) * gap * gap,
          zero.stiffness + p * (one.stiffness - zero.stiffness)};
}

}  // namespace shtarkov

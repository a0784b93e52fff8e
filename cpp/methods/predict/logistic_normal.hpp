// The mean of expit(z) for a normal z, and its derivatives in the mean of z.
#pragma once

#include "simd/math.hpp"

namespace shtarkov {

template <class V>
struct LogisticNormal {
  V log_scale, mass;  // E expit(z) = mass exp(log_scale)
  V slope;            // d/dmean of its log
  V curvature;        // minus the second derivative

  // expit(z) is within 8e-7 of sum_k share_k Phi(steepness_k z), a least-squares fit.
  static constexpr int terms = 5;
  static constexpr double share[terms] = {0.022699838325, 0.203553139471, 0.427386794926,
                                          0.299940854416, 0.046419372862};
  static constexpr double steepness[terms] = {0.290840830325, 0.409359132775, 0.573278652640,
                                              0.799608053255, 1.117505281171};

  // Each of those terms has a closed form. The fit has the wrong tail, but expit(z) = e^z expit(-z)
  // turns a mean below -variance / 2 into one above it.
  SHTARKOV_INLINE LogisticNormal(V mean, V variance) {
    const auto reflected = mean < -variance / 2;
    const V centre = select(reflected, -mean - variance, mean);
    const auto below = centre < 0;
    V tails{}, first{}, second{}, shift{};
#pragma GCC unroll 8
    for (int k = 0; k < terms; ++k) {
      const V rate = 1 / sqrt(variance + 1 / (steepness[k] * steepness[k]));
      const V x = rate * centre;
      // The widest term is taken out of the sum, which would otherwise underflow.
      if (k == 0) shift = select(below, x * x / 2, V{});
      const V density = share[k] * std::numbers::inv_sqrtpi / std::numbers::sqrt2 *
                        exp_in_range(max(shift - x * x / 2, broadcast<V>(-200)));
      tails += density * mills_ratio(abs(x));
      first += density * rate;
      second += density * rate * rate * x;
    }
    mass = select(below, tails, 1 - tails);
    log_scale = select(reflected, mean + variance / 2, V{}) - shift;
    const V inverse = 1 / mass, gradient = first * inverse;
    slope = select(reflected, 1 - gradient, gradient);
    curvature = gradient * gradient + second * inverse;
  }

  // No less than about e^-300, so that its logarithm is finite.
  V value() const { return mass * exp_in_range(max(log_scale, broadcast<V>(-300))); }

  // Phi(-x) / phi(x) for x >= 0, to a relative 4e-8.
  static SHTARKOV_INLINE V mills_ratio(V x) {
    static constexpr std::array<double, 10> series = {
        0.249999990225, 0.250002430579,   0.234276462819, 0.204659386014,  0.14715704951,
        0.161917665361, -0.0838541041054, 0.24446858427,  -0.205603134773, 0.0502898182621};
    const V t = 4 / (4 + x);
    return t * detail::polynomial(t, series);
  }
};

}  // namespace shtarkov

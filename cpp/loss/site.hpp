// The update of expectation propagation (Minka, 2001) for one row of a logistic regression.
#pragma once

#include "simd/pack.hpp"

namespace shtarkov {

// A Gaussian stand-in for a row's likelihood: exp(shift z - precision z^2 / 2) at z = x.w.
template <class V>
struct Site {
  V precision, shift;

  // The site that gives z the mean and variance that it has under the true likelihood expit(sign
  // z). `mean` and `variance` are z's with this site in place. Tilted(mean, variance) has the slope
  // and the negated curvature, in the mean, of log E expit(z) for a normal z.
  template <class Tilted>
  SHTARKOV_INLINE Site matched(V sign, V mean, V variance) const {
    const V widening = 1 / max(1 - precision * variance, broadcast<V>(is_single<V> ? 1e-4 : 1e-9));
    const V cavity_variance = variance * widening;
    const V cavity_mean = (mean - variance * shift) * widening;
    const Tilted tilted(sign * cavity_mean, cavity_variance);
    // The loss has curvature in [0, 1/4], and so has its site.
    const V curvature = min(max(tilted.curvature, V{}), 1 / (4 + cavity_variance));
    const V gain = 1 / (1 - curvature * cavity_variance);
    return {curvature * gain, (sign * tilted.slope + curvature * cavity_mean) * gain};
  }
};

}  // namespace shtarkov

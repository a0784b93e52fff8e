// One row's site in expectation propagation, and how it is matched to the row's factor.
//
// V is a pack of doubles, or a pair of them. The factors need only single precision.
#pragma once

#include "methods/predict/row_factor.hpp"

namespace shtarkov {

// A site that holds all but this share of the precision has no proper cavity, and is left alone.
inline constexpr double least_cavity_share = 1e-6;
// Where single rows move the fit far, negative precisions make the scale of w oscillate. They are
// damped, to half at this value of x'Kx.
inline constexpr double convexity_limit = 10;

// What a site, or a change in one, multiplies by: exp(shift z - precision z^2 / 2) in the normal
// law of covariance C, and `curvature` x x' more in K^-1.
template <class V>
struct RowSite {
  V precision, shift, curvature;
};

// The law of z = x.w: its mean, x'Cx and x'Kx.
template <class V>
struct Marginal {
  V mean, variance, response;

  SHTARKOV_INLINE Marginal without(const RowSite<V>& site) const {
    const V least = broadcast<V>(least_cavity_share);
    const V widening = 1 / max(1 - site.precision * variance, least);
    return {(mean - variance * site.shift) * widening, variance * widening,
            response / max(1 - site.curvature * response, least)};
  }

  // What adding the site adds to the log of the sum.
  SHTARKOV_INLINE V log_gain(const RowSite<V>& site) const {
    const V narrowing = 1 / (1 + site.precision * variance);
    const V exponent =
        site.shift * (2 * mean + site.shift * variance) - site.precision * mean * mean;
    return (log((1 + site.curvature * response) * narrowing) + exponent * narrowing) / 2;
  }

  // The factor of a row whose label is 1 where `sign` is 1, and 0 where it is -1.
  SHTARKOV_INLINE RowFactor<V> seen_factor(V sign) const {
    RowFactor<V> factor = widened(gain()(narrowed(sign * mean)));
    factor.slope *= sign;
    factor.curvature = max(factor.curvature, V{});
    return factor;
  }

  SHTARKOV_INLINE RowFactor<V> open_factor() const {
    const auto [zero, one] = both_labels();
    RowFactor<V> factor = widened(either(zero, one));
    const V kept = convexity_limit / (convexity_limit + response);
    factor.curvature = max(factor.curvature, kept * factor.curvature);
    return factor;
  }

  V log_odds() const {
    const auto [zero, one] = both_labels();
    return widened(one).log_mean - widened(zero).log_mean;
  }

  // The site that gives this cavity the moments that the factor would.
  SHTARKOV_INLINE RowSite<V> matched(const RowFactor<V>& factor) const {
    // The loss has curvature in [0, 1/4], which bounds both precisions.
    const V curvature = min(factor.curvature, 1 / (4 + variance));
    const V stiffness = min(max(factor.stiffness, V{}), 1 / (4 + response));
    const V to_site = 1 / (1 - curvature * variance);
    return {curvature * to_site, (factor.slope + curvature * mean) * to_site,
            stiffness / (1 - stiffness * response)};
  }

 private:
  using Single = Pack<float>;

  SHTARKOV_INLINE RefitGain<Single> gain() const {
    return {narrowed(max(variance - response, V{})), narrowed(response)};
  }

  SHTARKOV_INLINE std::array<RowFactor<Single>, 2> both_labels() const {
    if constexpr (is_pair<V>) {
      const RefitGain<Single> of = gain();
      return {of(narrow(-mean)), of(narrow(mean))};
    } else {
      // One pack of singles holds both labels.
      const RowFactor<Single> both = gain()(narrow(-mean, mean));
      const auto upper = [](Single v) { return narrowed(widen(v, 1)); };
      return {
          both,
          {upper(both.log_mean), upper(both.slope), upper(both.curvature), upper(both.stiffness)}};
    }
  }

  static SHTARKOV_INLINE Single narrowed(V v) {
    if constexpr (is_pair<V>) {
      return narrow(v);
    } else {
      return narrow(v, v);
    }
  }

  static SHTARKOV_INLINE RowFactor<V> widened(const RowFactor<Single>& factor) {
    const auto wide = [](Single v) {
      if constexpr (is_pair<V>) {
        return widen(v);
      } else {
        return widen(v, 0);
      }
    };
    return {wide(factor.log_mean), wide(factor.slope), wide(factor.curvature),
            wide(factor.stiffness)};
  }
};

}  // namespace shtarkov

// Packs with 106 bits of precision: each lane is the unevaluated sum of two doubles (Dekker, 1971).
// Sums and products keep that precision. Comparisons and elementary functions use the leading part.
#pragma once

#include "simd/math.hpp"

namespace shtarkov {

struct DoubleDouble {
  Pack<double> high{}, low{};

  DoubleDouble() = default;
  explicit DoubleDouble(Pack<double> high) : high(high) {}
  DoubleDouble(Pack<double> high, Pack<double> low) : high(high), low(low) {}

  double operator[](int lane) const { return high[lane]; }
};

template <>
inline constexpr int lanes<DoubleDouble> = lanes<Pack<double>>;

namespace detail {

SHTARKOV_INLINE DoubleDouble exact_sum(Pack<double> a, Pack<double> b) {
  const Pack<double> sum = a + b, moved = sum - a;
  return {sum, (a - (sum - moved)) + (b - moved)};
}

// The same, where |a| >= |b|.
SHTARKOV_INLINE DoubleDouble ordered_sum(Pack<double> a, Pack<double> b) {
  const Pack<double> sum = a + b;
  return {sum, b - (sum - a)};
}

SHTARKOV_INLINE DoubleDouble exact_product(Pack<double> a, Pack<double> b) {
#if defined(__FMA__) || defined(__aarch64__)
  // Both parts are explicit multiply-adds, or the compiler would fuse the first into later sums.
  const auto fused = [&](Pack<double> c) {
#if defined(__FMA__)
    return SHTARKOV_X86(fmadd_pd)(a, b, c);
#else
    return Pack<double>{std::fma(a[0], b[0], c[0]), std::fma(a[1], b[1], c[1])};
#endif
  };
  const Pack<double> product = fused(Pack<double>{});
  return {product, fused(-product)};
#else
  const auto upper_half = [](Pack<double> x) {
    const Pack<double> spread = x * (0x1p27 + 1);
    return spread - (spread - x);
  };
  const Pack<double> product = a * b, a1 = upper_half(a), b1 = upper_half(b);
  const Pack<double> a2 = a - a1, b2 = b - b1;
  return {product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2};
#endif
}

// An infinite result would leave NaN in its low part.
SHTARKOV_INLINE DoubleDouble normalized(Pack<double> high, Pack<double> low) {
  const auto finite = abs(high) < INFINITY;
  const DoubleDouble sum = ordered_sum(high, low);
  return {select(finite, sum.high, high), select(finite, sum.low, Pack<double>{})};
}

}  // namespace detail

SHTARKOV_INLINE DoubleDouble operator-(DoubleDouble a) { return {-a.high, -a.low}; }

inline DoubleDouble operator+(DoubleDouble a, DoubleDouble b) {
  const DoubleDouble sum = detail::exact_sum(a.high, b.high);
  return detail::normalized(sum.high, sum.low + (a.low + b.low));
}
inline DoubleDouble operator-(DoubleDouble a, DoubleDouble b) { return a + -b; }
inline DoubleDouble operator*(DoubleDouble a, DoubleDouble b) {
  const DoubleDouble product = detail::exact_product(a.high, b.high);
  return detail::normalized(product.high, product.low + (a.high * b.low + a.low * b.high));
}
inline DoubleDouble operator/(DoubleDouble a, DoubleDouble b) {
  const Pack<double> quotient = a.high / b.high;
  return detail::normalized(quotient, (a - b * DoubleDouble(quotient)).high / b.high);
}

#define SHTARKOV_WITH_DOUBLES(op)                              \
  SHTARKOV_INLINE auto operator op(DoubleDouble a, double b) { \
    return a op DoubleDouble(broadcast<Pack<double>>(b));      \
  }                                                            \
  SHTARKOV_INLINE auto operator op(double a, DoubleDouble b) { \
    return DoubleDouble(broadcast<Pack<double>>(a)) op b;      \
  }
#define SHTARKOV_COMPARISON(op)                                                                 \
  SHTARKOV_INLINE auto operator op(DoubleDouble a, DoubleDouble b) { return a.high op b.high; } \
  SHTARKOV_WITH_DOUBLES(op)

SHTARKOV_WITH_DOUBLES(+)
SHTARKOV_WITH_DOUBLES(-)
SHTARKOV_WITH_DOUBLES(*)
SHTARKOV_WITH_DOUBLES(/)
SHTARKOV_COMPARISON(<)
SHTARKOV_COMPARISON(<=)
SHTARKOV_COMPARISON(>)
SHTARKOV_COMPARISON(>=)
SHTARKOV_COMPARISON(==)
SHTARKOV_COMPARISON(!=)

#undef SHTARKOV_WITH_DOUBLES
#undef SHTARKOV_COMPARISON

SHTARKOV_INLINE void operator+=(DoubleDouble& a, DoubleDouble b) { a = a + b; }
SHTARKOV_INLINE void operator-=(DoubleDouble& a, DoubleDouble b) { a = a - b; }
SHTARKOV_INLINE DoubleDouble& operator*=(DoubleDouble& a, DoubleDouble b) { return a = a * b; }

SHTARKOV_INLINE DoubleDouble select(MaskOf<Pack<double>> mask, DoubleDouble a, DoubleDouble b) {
  return {select(mask, a.high, b.high), select(mask, a.low, b.low)};
}
SHTARKOV_INLINE DoubleDouble min(DoubleDouble a, DoubleDouble b) { return select(a < b, a, b); }
SHTARKOV_INLINE DoubleDouble max(DoubleDouble a, DoubleDouble b) { return select(a > b, a, b); }
SHTARKOV_INLINE DoubleDouble abs(DoubleDouble a) { return select(a < 0, -a, a); }
SHTARKOV_INLINE DoubleDouble negative_abs(DoubleDouble a) { return -abs(a); }
SHTARKOV_INLINE DoubleDouble exp_in_range(DoubleDouble a) {
  return DoubleDouble(exp_in_range(a.high));
}
SHTARKOV_INLINE DoubleDouble log1p(DoubleDouble a) { return DoubleDouble(log1p(a.high)); }

inline DoubleDouble sqrt(DoubleDouble a) {
  const DoubleDouble root = DoubleDouble(sqrt(a.high));
  return select(a > 0, detail::normalized(root.high, (a - root * root).high / (2 * root.high)),
                root);
}

}  // namespace shtarkov

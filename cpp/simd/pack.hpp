// Packs: one vector register of floats or doubles, with the arithmetic and comparison operators of
// the compiler's vector extensions. The functions here also take a plain double, as one lane.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#define SHTARKOV_INLINE inline __attribute__((always_inline))

namespace shtarkov {

#if defined(__AVX512F__)
inline constexpr int pack_bytes = 64;
#define SHTARKOV_X86(operation) _mm512_##operation
#elif defined(__AVX2__)
inline constexpr int pack_bytes = 32;
#define SHTARKOV_X86(operation) _mm256_##operation
#elif defined(__SSE2__)
inline constexpr int pack_bytes = 16;
#define SHTARKOV_X86(operation) _mm_##operation
#else
inline constexpr int pack_bytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

namespace detail {
template <class S, int Bytes>
struct VectorOf {
  typedef S type __attribute__((vector_size(Bytes)));
};
template <class V>
auto first_lane(V v) {
  if constexpr (std::is_arithmetic_v<V>) {
    return v;
  } else {
    return v[0];
  }
}
}  // namespace detail

template <class S>
using Pack = typename detail::VectorOf<S, pack_bytes>::type;
template <class V>
using ScalarOf = decltype(detail::first_lane(V{}));
// The result of a comparison. Combine masks with &, | and !.
template <class V>
using MaskOf = decltype(V{} < V{});
// Unsigned integers with the lanes and width of the pack V.
template <class V>
using BitsOf = Pack<std::conditional_t<sizeof(ScalarOf<V>) == 8, std::uint64_t, std::uint32_t>>;

template <class V>
inline constexpr int lanes = sizeof(V) / sizeof(ScalarOf<V>);
template <class V>
inline constexpr bool is_pack = !std::is_arithmetic_v<V>;
template <class V>
inline constexpr bool is_single = std::is_same_v<ScalarOf<V>, float>;

template <class V>
SHTARKOV_INLINE V broadcast(double value) {
  return static_cast<ScalarOf<V>>(value) - V{};
}

// first, first + 1, ...
SHTARKOV_INLINE Pack<double> count_from(double first) {
  Pack<double> counts{};
  for (int lane = 0; lane < lanes<Pack<double>>; ++lane) counts[lane] = first + lane;
  return counts;
}

// Unaligned load and store of lanes<V> numbers.
template <class V>
SHTARKOV_INLINE V load(const ScalarOf<V>* from) {
  V v;
  std::memcpy(&v, from, sizeof v);
  return v;
}
template <class V>
SHTARKOV_INLINE void store(ScalarOf<V>* to, V v) {
  std::memcpy(to, &v, sizeof v);
}

template <class V>
SHTARKOV_INLINE V select(MaskOf<V> mask, V chosen, V otherwise) {
  if constexpr (is_pack<V> && pack_bytes == 16) {
    // SSE2 cannot compare 64-bit integers, which ?: would do to a stored mask.
    using M = MaskOf<V>;
    return V((mask & M(chosen)) | (~mask & M(otherwise)));
  } else {
    return mask ? chosen : otherwise;
  }
}

template <class M>
SHTARKOV_INLINE bool any(M mask) {
  if constexpr (!is_pack<M>) {
    return mask;
  } else {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask)) != 0;
#elif defined(SHTARKOV_X86)
    return SHTARKOV_X86(movemask_ps)(Pack<float>(mask)) != 0;
#else
    const auto halves = Pack<std::uint64_t>(mask);
    return (halves[0] | halves[1]) != 0;
#endif
  }
}

template <class M>
SHTARKOV_INLINE bool all(M mask) {
  if constexpr (is_pack<M>) {
    return !any(~mask);
  } else {
    return mask;
  }
}

// Stores the chosen lanes side by side, and returns their number. It may write a whole pack.
template <class V>
SHTARKOV_INLINE int store_chosen(ScalarOf<V>* to, MaskOf<V> mask, V v) {
#if defined(__AVX512F__)
  if constexpr (is_single<V>) {
    const __mmask16 bits = _mm512_movepi32_mask(__m512i(mask));
    store<V>(to, _mm512_maskz_compress_ps(bits, v));
    return std::popcount(bits);
  } else {
    const __mmask8 bits = _mm512_movepi64_mask(__m512i(mask));
    store<V>(to, _mm512_maskz_compress_pd(bits, v));
    return std::popcount(bits);
  }
#else
  int count = 0;
  for (int lane = 0; lane < lanes<V>; ++lane) {
    to[count] = v[lane];
    count -= int(mask[lane]);
  }
  return count;
#endif
}

// The sum of the lanes, in lane order.
template <class V>
SHTARKOV_INLINE ScalarOf<V> sum(V v) {
  if constexpr (is_pack<V>) {
    ScalarOf<V> total = v[0];
    for (int lane = 1; lane < lanes<V>; ++lane) total += v[lane];
    return total;
  } else {
    return v;
  }
}

// The sum of the lanes by halving, which has a shorter chain of additions than `sum`.
SHTARKOV_INLINE double quick_sum(Pack<double> v) {
#if defined(__AVX512F__)
  return _mm512_reduce_add_pd(v);
#elif defined(__AVX2__)
  return (v[0] + v[2]) + (v[1] + v[3]);
#else
  return v[0] + v[1];
#endif
}

SHTARKOV_INLINE float quick_sum(Pack<float> v) {
#if defined(__AVX512F__)
  return _mm512_reduce_add_ps(v);
#else
  return sum(v);
#endif
}

// The largest of the lanes.
SHTARKOV_INLINE double max_lane(Pack<double> v) {
  double top = v[0];
  for (int lane = 1; lane < lanes<Pack<double>>; ++lane) top = top < v[lane] ? v[lane] : top;
  return top;
}

// min and max return their second argument where either is NaN.
template <class V>
SHTARKOV_INLINE V min(V a, V b) {
#if defined(SHTARKOV_X86)
  if constexpr (is_pack<V> && is_single<V>) return SHTARKOV_X86(min_ps)(a, b);
  if constexpr (std::is_same_v<V, Pack<double>>) return SHTARKOV_X86(min_pd)(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
SHTARKOV_INLINE V max(V a, V b) {
#if defined(SHTARKOV_X86)
  if constexpr (is_pack<V> && is_single<V>) return SHTARKOV_X86(max_ps)(a, b);
  if constexpr (std::is_same_v<V, Pack<double>>) return SHTARKOV_X86(max_pd)(a, b);
#endif
  return a > b ? a : b;
}

template <class V>
SHTARKOV_INLINE V sqrt(V v) {
  if constexpr (is_pack<V>) {
#if defined(SHTARKOV_X86)
    if constexpr (is_single<V>) {
      return SHTARKOV_X86(sqrt_ps)(v);
    } else {
      return SHTARKOV_X86(sqrt_pd)(v);
    }
#else
    for (int lane = 0; lane < lanes<V>; ++lane) v[lane] = std::sqrt(v[lane]);
    return v;
#endif
  } else {
    return std::sqrt(v);
  }
}

// `value`, negated where the sign bit of `sign` is set.
template <class V>
SHTARKOV_INLINE V flip_sign(V value, V sign) {
  if constexpr (is_pack<V>) {
    using Bits = BitsOf<V>;
    return V(Bits(value) ^ (Bits(sign) & Bits(-V{})));
  } else {
    return std::signbit(sign) ? -value : value;
  }
}

template <class V>
SHTARKOV_INLINE V abs(V v) {
  if constexpr (is_pack<V>) {
    return V(BitsOf<V>(v) & ~BitsOf<V>(-V{}));
  } else {
    return std::abs(v);
  }
}

// -|v|, in one instruction.
template <class V>
SHTARKOV_INLINE V negative_abs(V v) {
  if constexpr (is_pack<V>) {
    return V(BitsOf<V>(v) | BitsOf<V>(-V{}));
  } else {
    return -std::abs(v);
  }
}

// The lower (0) or upper (1) half of the lanes of a float pack, as doubles.
SHTARKOV_INLINE Pack<double> widen(const Pack<float>& singles, int half) {
  typename detail::VectorOf<float, pack_bytes / 2>::type part;
  std::memcpy(&part, reinterpret_cast<const char*>(&singles) + half * sizeof part, sizeof part);
#if defined(__AVX2__)
  return SHTARKOV_X86(cvtps_pd)(part);
#else
  return __builtin_convertvector(part, Pack<double>);
#endif
}

// The inverse of widen.
SHTARKOV_INLINE Pack<float> narrow(Pack<double> lower, Pack<double> upper) {
  using Half = detail::VectorOf<float, pack_bytes / 2>::type;
  const Half first = __builtin_convertvector(lower, Half),
             second = __builtin_convertvector(upper, Half);
#if defined(__AVX512F__)
  return _mm512_insertf32x8(_mm512_castps256_ps512(first), second, 1);
#elif defined(__AVX2__)
  return _mm256_set_m128(second, first);
#else
  return Pack<float>{first[0], first[1], second[0], second[1]};
#endif
}

}  // namespace shtarkov

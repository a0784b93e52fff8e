// The products of a block of rows x (row-major, `count` by d) with vectors that differ by lane.
// Indices past the last row or column are clamped, and what they give is dropped.
#pragma once

#include "linalg/factor.hpp"

namespace shtarkov {

// z[t] = x_t . w
template <int D, class V>
SHTARKOV_INLINE void predict_rows(const ScalarOf<V>* x, int count, int d, const V* __restrict w,
                                  V* __restrict z) {
  constexpr int together = D != dynamic ? 1 : is_pair<V> ? 4 : 5;
  for (int t = 0; t < count; t += together) {
    const ScalarOf<V>* row[together];
    V sums[together];
    for (int a = 0; a < together; ++a) {
      row[a] = x + (a == 0 ? t : std::min(t + a, count - 1)) * d;
      sums[a] = row[a][0] * w[0];
    }
    for (int j = 1; j < d; ++j) {
      for (int a = 0; a < together; ++a) sums[a] += row[a][j] * w[j];
    }
    for (int a = 0; a < together; ++a) z[a == 0 ? t : std::min(t + a, count - 1)] = sums[a];
  }
}

namespace detail {

template <int Width, bool Replace, class V>
SHTARKOV_INLINE void add_columns(const ScalarOf<V>* x, int count, int d, const V* slope, int first,
                                 int skipped, V* gradient) {
  V sums[Width] = {};
  for (int t = 0; t < count; ++t) {
#pragma GCC unroll 16
    for (int a = 0; a < Width; ++a) sums[a] += slope[t] * x[t * d + first + a];
  }
#pragma GCC unroll 16
  for (int a = 0; a < Width; ++a) {
    if (a >= skipped) gradient[first + a] = Replace ? sums[a] : gradient[first + a] + sums[a];
  }
}

}  // namespace detail

// gradient += sum_t slope[t] x_t; with `Replace`, =.
template <int D, bool Replace = false, class V>
SHTARKOV_INLINE void add_gradient(const ScalarOf<V>* x, int count, int d, const V* slope,
                                  V* gradient) {
  if constexpr (D != dynamic) {
    detail::add_columns<D, Replace>(x, count, d, slope, 0, 0, gradient);
  } else {
    int done = 0;
    for (; vector_registers >= 32 && sizeof(V) == pack_bytes && done + 16 <= d; done += 16)
      detail::add_columns<16, Replace>(x, count, d, slope, done, 0, gradient);
    for (; sizeof(V) == pack_bytes && done + 12 <= d; done += 12)
      detail::add_columns<12, Replace>(x, count, d, slope, done, 0, gradient);
    for (; done + 8 <= d; done += 8)
      detail::add_columns<8, Replace>(x, count, d, slope, done, 0, gradient);
    // The last four may go back over columns that are done.
    for (; done < d && d >= 4; done += 4) {
      const int first = std::min(done, d - 4);
      detail::add_columns<4, Replace>(x, count, d, slope, first, done - first, gradient);
    }
    for (; done < d; ++done) detail::add_columns<1, Replace>(x, count, d, slope, done, 0, gradient);
  }
}

namespace detail {

template <int Tile, bool Diagonal, bool Replace, class V>
SHTARKOV_INLINE void add_tile(const ScalarOf<V>* x, int count, int d, const V* curvature, int top,
                              int left, V* hessian) {
  V sums[Tile][Tile] = {};
  for (int t = 0; t < count; ++t, x += d) {
#pragma GCC unroll 6
    for (int a = 0; a < Tile; ++a) {
      const V weighted = curvature[t] * x[std::min(top + a, d - 1)];
#pragma GCC unroll 6
      for (int b = 0; b < (Diagonal ? a + 1 : Tile); ++b) {
        sums[a][b] += weighted * x[Diagonal ? std::min(left + b, d - 1) : left + b];
      }
    }
  }
#pragma GCC unroll 6
  for (int a = 0; a < Tile; ++a) {
#pragma GCC unroll 6
    for (int b = 0; b < (Diagonal ? a + 1 : Tile); ++b) {
      if (top + a >= d) continue;
      V& entry = hessian[packed(top + a, left + b)];
      entry = Replace ? sums[a][b] : entry + sums[a][b];
    }
  }
}

}  // namespace detail

// hessian += sum_t curvature[t] x_t x_t', in square tiles whose sums fit in the registers.
template <int D, bool Replace = false, class V>
SHTARKOV_INLINE void add_hessian(const ScalarOf<V>* x, int count, int d, const V* curvature,
                                 V* hessian) {
  constexpr int usual = vector_registers >= 32 ? 4 : 3;
  constexpr int tile = D != dynamic && D <= 3 * usual / 2 ? D : usual;
  const auto add_tile_row = [&](int top) __attribute__((always_inline)) {
    for (int left = 0; left < top; left += tile) {
      detail::add_tile<tile, false, Replace>(x, count, d, curvature, top, left, hessian);
    }
    detail::add_tile<tile, true, Replace>(x, count, d, curvature, top, top, hessian);
  };
  if constexpr (D == dynamic) {
    for (int top = 0; top < d; top += tile) add_tile_row(top);
  } else {
#pragma GCC unroll 4
    for (int top = 0; top < D; top += tile) add_tile_row(top);
  }
}

// to[t] = f(from[t]), on four packs at a time: their chains of operations then overlap.
template <class V, class Function>
SHTARKOV_INLINE void transform_rows(const V* from, int count, V* to, Function f) {
  int t = 0;
  if constexpr ((std::is_same_v<V, Pack<ScalarOf<V>>> || is_pair<V>) &&
                sizeof(V) < 4 * pack_bytes) {
    constexpr int together = 4 * pack_bytes / sizeof(V);
    for (; t + together <= count; t += together) {
      if constexpr (together == 2) {
        const auto both = f(Pair{from[t], from[t + 1]});
        to[t] = both.lower, to[t + 1] = both.upper;
      } else {
        const auto [first, second] =
            f(Pair{Pair{from[t], from[t + 1]}, Pair{from[t + 2], from[t + 3]}});
        to[t] = first.lower, to[t + 1] = first.upper, to[t + 2] = second.lower,
        to[t + 3] = second.upper;
      }
    }
  }
  for (; t < count; ++t) to[t] = f(from[t]);
}

}  // namespace shtarkov

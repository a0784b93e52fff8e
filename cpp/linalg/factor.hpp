// The LDL' factor of a symmetric positive semidefinite matrix, one matrix in each lane.
#pragma once

#include <array>
#include <limits>
#include <vector>

#include "parallel/parallel.hpp"
#include "simd/pair.hpp"

namespace shtarkov {

// A template dimension D is either known at compile time, or this.
inline constexpr int dynamic = 0;

template <int D>
class Dimension {
 public:
  explicit Dimension(int value) : value_(value) {}
  operator int() const { return D == dynamic ? value_ : D; }

 private:
  int value_;
};

// Symmetric matrices keep their lower triangle, row after row: entry (i, j <= i) is here.
constexpr Index packed(Index i, Index j = 0) { return i * (i + 1) / 2 + j; }

// N values in place, or as many as asked for on the heap when N is `dynamic`. They start at zero.
template <class V, Index N>
struct Buffer : std::array<V, N> {
  explicit Buffer(Index) : std::array<V, N>{} {}
};
template <class V>
struct Buffer<V, dynamic> : std::vector<V> {
  explicit Buffer(Index size) : std::vector<V>(size) {}
};

template <class V>
inline constexpr ScalarOf<V> machine_epsilon = std::numeric_limits<ScalarOf<V>>::epsilon();
// Small enough to stand for zero, and large enough that its inverse squared is finite. In single
// precision it also exceeds the curvature that RowTerms leaves to a row past its cut-off.
template <class V>
inline constexpr ScalarOf<V> negligible = is_single<V> ? 1e-15 : 1e-140;

template <class V, int D = dynamic>
class Factor {
 public:
  explicit Factor(int dimension) : entries(packed(dimension)), d_(dimension), work_(3 * d_) {}

  // Before decompose(), the packed matrix. After, L below the diagonal and 1/D on it.
  Buffer<V, packed(D)> entries;
  // About the relative error of x'M^-1 x: 8 trace(M^-1 R), for the diagonal R of roundings.
  // It exceeds 1 where a pivot was lost in rounding.
  V uncertainty{};

  static constexpr ScalarOf<V> own_rounding = 4 * machine_epsilon<V>;

  // The diagonal is first raised by `floor` and by the share `ridge` of itself, so that solve()
  // gives a step of bounded length even where the matrix is singular.
  SHTARKOV_INLINE void decompose(V floor = V{}, ScalarOf<V> ridge = own_rounding) {
    const int d = d_;
    V* column = work_.data();
    V* least = column + d;    // of each pivot
    V* rounding = least + d;  // carried through the elimination, like the diagonal itself
    for (int j = 0; j < d; ++j) {
      rounding[j] = ridge * entries[packed(j, j)] + (floor + negligible<V>);
      entries[packed(j, j)] += rounding[j];
      least[j] = rounding[j];
    }
    if (is_pack<V> && d > most_unrolled) return decompose_by_rows(least, rounding);
    V lost{};
#pragma GCC unroll 8
    for (int j = 0; j < d; ++j) {
      const V inverse = 1 / max(entries[packed(j, j)], least[j]);
      entries[packed(j, j)] = inverse;
      lost += rounding[j] * inverse;
      for (int i = j + 1; i < d; ++i) {
        V* row = &entries[packed(i)];
        column[i] = row[j];
        const V multiplier = row[j] *= inverse;
        rounding[i] += multiplier * multiplier * rounding[j];
        for (int k = j + 1; k <= i; ++k) row[k] -= multiplier * column[k];
      }
    }
    uncertainty = 8 * lost;
  }

  // x <- M^-1 x. Returns x'M^-1 x for the x that came in.
  SHTARKOV_INLINE V solve(V* x) const {
    const int d = d_;
    if (is_pack<V> && d > most_unrolled) return solve_by_blocks(x);
    for (int i = 1; i < d; ++i) {
      V value = x[i];
      for (int j = 0; j < i; ++j) value -= entries[packed(i, j)] * x[j];
      x[i] = value;
    }
    V form{};
    for (int i = 0; i < d; ++i) {
      const V scaled = x[i] * entries[packed(i, i)];
      form += scaled * x[i];
      x[i] = scaled;
    }
    for (int i = d - 1; i > 0; --i) {
      const V value = x[i];
      for (int j = 0; j < i; ++j) x[j] -= entries[packed(i, j)] * value;
    }
    return form;
  }

  // The packed lower triangular R with R M R' = I.
  SHTARKOV_INLINE void inverse_root(V* r) const {
    for (int i = 0; i < d_; ++i) {
      for (int j = 0; j <= i; ++j) {
        r[packed(i, j)] = V{} + ScalarOf<V>(i == j);
        for (int k = j; k < i; ++k) r[packed(i, j)] -= entries[packed(i, k)] * r[packed(k, j)];
      }
    }
    for (int i = 0; i < d_; ++i) {
      const V root = sqrt(entries[packed(i, i)]);
      for (int j = 0; j <= i; ++j) r[packed(i, j)] *= root;
    }
  }

 private:
  // Past this dimension the loops stay loops, and packs are worked on in blocks of rows whose sums
  // stay in registers. A plain double is better served by the compiler's vectors along a row.
  static constexpr int most_unrolled = 8, block = 4;

  // Calls visit(first row, its number of rows as a constant) down the matrix, the short block
  // first.
  template <class Visit>
  SHTARKOV_INLINE void each_block(Visit visit) const {
    const int rest = d_ % block;
    if (rest == 1) visit(0, std::integral_constant<int, 1>{});
    if (rest == 2) visit(0, std::integral_constant<int, 2>{});
    if (rest == 3) visit(0, std::integral_constant<int, 3>{});
    for (int top = rest; top < d_; top += block) visit(top, std::integral_constant<int, block>{});
  }

  __attribute__((noinline)) void decompose_by_rows(const V* least, V* rounding) {
    V lost{};
    each_block([&]<class Height>(int top, Height) __attribute__((always_inline)) {
      constexpr int height = Height::value;
      V* row[height];
      for (int a = 0; a < height; ++a) row[a] = &entries[packed(top + a)];
      // The rows first become those of L D.
      for (int j = 1; j < top; ++j) {
        const V* above = &entries[packed(j)];
        V sums[height];
        for (int a = 0; a < height; ++a) sums[a] = row[a][j];
        for (int k = 0; k < j; ++k) {
          for (int a = 0; a < height; ++a) sums[a] -= row[a][k] * above[k];
        }
        for (int a = 0; a < height; ++a) row[a][j] = sums[a];
      }
      V corner[height][height], carried[height];
      for (int a = 0; a < height; ++a) {
        carried[a] = rounding[top + a];
        for (int b = 0; b <= a; ++b) corner[a][b] = row[a][top + b];
      }
      for (int k = 0; k < top; ++k) {
        V scaled[height];
        for (int a = 0; a < height; ++a) {
          scaled[a] = row[a][k];
          const V multiplier = row[a][k] = scaled[a] * entries[packed(k, k)];
          carried[a] += multiplier * multiplier * rounding[k];
          for (int b = 0; b <= a; ++b) corner[a][b] -= multiplier * scaled[b];
        }
      }
#pragma GCC unroll 4
      for (int b = 0; b < height; ++b) {
        const V inverse = row[b][top + b] = 1 / max(corner[b][b], least[top + b]);
        rounding[top + b] = carried[b];
        lost += carried[b] * inverse;
        for (int a = b + 1; a < height; ++a) {
          const V multiplier = row[a][top + b] = corner[a][b] * inverse;
          carried[a] += multiplier * multiplier * carried[b];
          for (int c = b + 1; c <= a; ++c) corner[a][c] -= multiplier * corner[c][b];
        }
      }
    });
    uncertainty = 8 * lost;
  }

  __attribute__((noinline)) V solve_by_blocks(V* x) const {
    V form{};
    each_block([&]<class Height>(int top, Height) __attribute__((always_inline)) {
      constexpr int height = Height::value;
      V sums[height];
      for (int a = 0; a < height; ++a) sums[a] = x[top + a];
      for (int k = 0; k < top; ++k) {
        for (int a = 0; a < height; ++a) sums[a] -= entries[packed(top + a, k)] * x[k];
      }
#pragma GCC unroll 4
      for (int a = 0; a < height; ++a) {
        for (int b = 0; b < a; ++b) sums[a] -= entries[packed(top + a, top + b)] * sums[b];
        x[top + a] = sums[a];
        form += sums[a] * sums[a] * entries[packed(top + a, top + a)];
      }
    });
    // The same blocks, counted from the last row.
    each_block([&]<class Height>(int below, Height) __attribute__((always_inline)) {
      constexpr int height = Height::value;
      const int top = d_ - below - height;
      V sums[height];
      for (int a = 0; a < height; ++a) sums[a] = x[top + a] * entries[packed(top + a, top + a)];
      for (int i = d_ - 1; i >= top + height; --i) {
        for (int a = 0; a < height; ++a) sums[a] -= entries[packed(i, top + a)] * x[i];
      }
#pragma GCC unroll 4
      for (int a = height - 1; a >= 0; --a) {
        for (int b = height - 1; b > a; --b) sums[a] -= entries[packed(top + b, top + a)] * sums[b];
        x[top + a] = sums[a];
      }
    });
    return form;
  }

  Dimension<D> d_;
  Buffer<V, 3 * D> work_;
};

}  // namespace shtarkov

#include "data/block.hpp"

namespace shtarkov {
namespace {

using P = Pack<double>;

constexpr Index rows_ahead = 32;
// Products are summed in tiles that fit in the registers. Indices past the last column are clamped,
// and their sums thrown away.
constexpr int tile_height = 4, tile_width = vector_registers >= 32 ? 4 : 2;

template <std::size_t... Lane>
SHTARKOV_INLINE P gather(const double* from, const Index* at, std::index_sequence<Lane...>) {
  return P{from[at[Lane]]...};
}

// `scaled` holds the columns from `top` on, times the factors.
template <bool Diagonal>
SHTARKOV_INLINE void add_tile(const Block& block, const P (*scaled)[tile_height], int columns,
                              int top, int left, double* gram) {
  P sums[tile_height][tile_width] = {};
  for (int k = 0; k < block.packs; ++k) {
#pragma GCC unroll 4
    for (int b = 0; b < tile_width; ++b) {
      const P z = block.column(std::min(left + b, columns - 1))[k];
#pragma GCC unroll 4
      for (int a = 0; a < tile_height; ++a) {
        if (!Diagonal || b <= a) sums[a][b] += scaled[k][a] * z;
      }
    }
  }
#pragma GCC unroll 4
  for (int a = 0; a < tile_height; ++a) {
#pragma GCC unroll 4
    for (int b = 0; b < tile_width; ++b) {
      if (top + a < columns && left + b <= top + a) {
        gram[packed(top + a, left + b)] += sum_by_halves(sums[a][b]);
      }
    }
  }
}

}  // namespace

void Block::read(const Dataset& data, Index first, Index end) const {
  constexpr auto each_lane = std::make_index_sequence<lanes<P>>{};
  const int columns = data.columns;
  const double *centre = data.centre, *factor = data.factor, *X = data.entries;
  for (int k = 0; k < packs; ++k) {
    const Index t = first + k * lanes<P>;
    Index at[lanes<P>], row_at[lanes<P>];
    for (int lane = 0; lane < lanes<P>; ++lane) {
      at[lane] = std::min(t + lane, end - 1) * data.stride;
      row_at[lane] = at[lane] * columns;
    }
    const P sign = 2 * gather(data.labels, at, each_lane) - 1;
    offsets()[k] = data.offsets ? sign * gather(data.offsets, at, each_lane) : P{};
    counts()[k] = data.counts ? gather(data.counts, at, each_lane) : broadcast<P>(1);
    // Lanes past the end repeat the last row, at a margin where it counts for nothing.
    for (Index lane = end - t; lane < lanes<P>; ++lane) offsets()[k][lane] = 1e300;
    if (data.intercept) column(0)[k] = sign;
    P* to = column(data.intercept) + k;
    // The lanes cut across cache lines in an order that the hardware does not foresee.
    const double* ahead =
        data.row(std::max<Index>(0, std::min(t + rows_ahead, data.size - lanes<P>)));
    for (int j = 0; j < columns; ++j, to += pitch) {
      __builtin_prefetch(ahead + j * lanes<P>);
      *to = (gather(X + j, row_at, each_lane) - centre[j]) * (sign * factor[j]);
    }
  }
}

void Block::predict(const double* w, P* margins) const {
  std::copy_n(offsets(), packs, margins);
  int j = 0;
  for (; j + 4 <= dimension; j += 4) {
    const P* z = column(j);
    const double a = w[j], b = w[j + 1], c = w[j + 2], d = w[j + 3];
    for (int k = 0; k < packs; ++k, ++z) {
      margins[k] = margins[k] + a * z[0] + b * z[pitch] + c * z[2 * pitch] + d * z[3 * pitch];
    }
  }
  for (; j < dimension; ++j) {
    const P* z = column(j);
    const double a = w[j];
    for (int k = 0; k < packs; ++k) margins[k] += a * z[k];
  }
}

void Block::add_rows(const P* factors, double* sums) const {
  constexpr int together = 6;
  for (int first = 0; first < dimension; first += together) {
    P parts[together] = {};
    for (int k = 0; k < packs; ++k) {
#pragma GCC unroll 6
      for (int a = 0; a < together; ++a) {
        parts[a] += factors[k] * column(std::min(first + a, dimension - 1))[k];
      }
    }
#pragma GCC unroll 6
    for (int a = 0; a < together; ++a) {
      if (first + a < dimension) sums[first + a] += sum_by_halves(parts[a]);
    }
  }
}

void Block::add_gram(const P* factors, int columns, double* gram) const {
  P scaled[most_packs][tile_height];
  for (int top = 0; top < columns; top += tile_height) {
    for (int a = 0; a < tile_height; ++a) {
      const P* z = column(std::min(top + a, columns - 1));
      for (int k = 0; k < packs; ++k) scaled[k][a] = factors[k] * z[k];
    }
    for (int left = 0; left < top; left += tile_width) {
      add_tile<false>(*this, scaled, columns, top, left, gram);
    }
    for (int left = top; left < std::min(top + tile_height, columns); left += tile_width) {
      add_tile<true>(*this, scaled, columns, top, left, gram);
    }
  }
}

void Block::solve(const Factor<double>& factor, const Block& solved, P* forms) const {
  const int d = dimension;
  for (int k = 0; k < packs; k += tile_width) {
    P squares[tile_width] = {};
    for (int top = 0; top < d; top += tile_height) {
      const double* rows[tile_height];
      P u[tile_height][tile_width];
#pragma GCC unroll 4
      for (int a = 0; a < tile_height; ++a) {
        const int i = std::min(top + a, d - 1);
        rows[a] = &factor.entries[packed(i)];
#pragma GCC unroll 4
        for (int b = 0; b < tile_width; ++b) u[a][b] = column(i)[k + b];
      }
      const P* earlier = solved.entries + k;
      for (int j = 0; j < top; ++j, earlier += pitch) {
#pragma GCC unroll 4
        for (int a = 0; a < tile_height; ++a) {
#pragma GCC unroll 4
          for (int b = 0; b < tile_width; ++b) u[a][b] -= rows[a][j] * earlier[b];
        }
      }
#pragma GCC unroll 4
      for (int a = 0; a < tile_height; ++a) {
        if (top + a >= d) break;
#pragma GCC unroll 4
        for (int b = 0; b < tile_width; ++b) {
#pragma GCC unroll 4
          for (int j = 0; j < a; ++j) u[a][b] -= rows[a][top + j] * u[j][b];
          solved.column(top + a)[k + b] = u[a][b];
          squares[b] += rows[a][top + a] * u[a][b] * u[a][b];
        }
      }
    }
    std::copy_n(squares, tile_width, forms + k);
  }
}

}  // namespace shtarkov

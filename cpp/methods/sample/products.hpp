// Inner products of shared rows with vectors that differ from lane to lane.
#pragma once

#include "loss/lane_model.hpp"

namespace shtarkov {

// z[a][b] = vector a . row (first + b), over the leading `length` columns. The vectors follow one
// another in memory. Rows past the last repeat it.
template <class V, int Vectors, int Count>
struct Products {
  V z[Vectors][Count] = {};

  SHTARKOV_INLINE Products(const Rows<ScalarOf<V>>& rows, Index first, const V* vectors,
                           int length) {
    const int d = rows.columns;
    const ScalarOf<V>* row[Count];
    for (int b = 0; b < Count; ++b) row[b] = rows.entries + std::min(first + b, rows.size - 1) * d;
    for (int j = 0; j < length; ++j) {
#pragma GCC unroll 8
      for (int b = 0; b < Count; ++b) {
#pragma GCC unroll 4
        for (int a = 0; a < Vectors; ++a) z[a][b] += vectors[a * d + j] * row[b][j];
      }
    }
  }
};

// With four vectors, this many rows keep the sums in registers.
inline constexpr int tile_rows = vector_registers >= 32 ? 4 : 2;

// Calls use(t, row t . vector) for `count` rows from `first`.
template <class V, class Use>
SHTARKOV_INLINE void for_each_product(const Rows<ScalarOf<V>>& rows, Index first, Index count,
                                      const V* vector, Use use) {
  for (Index t = first, end = first + count; t < end; t += 8) {
    const Products<V, 1, 8> products(rows, t, vector, rows.columns);
    for (int b = 0; b < std::min<Index>(8, end - t); ++b) use(t + b, products.z[0][b]);
  }
}

// Calls use(first, count) on the blocks of LaneModel, and watches for Ctrl-C between them.
template <class V, class Use>
SHTARKOV_INLINE void for_each_block(const Rows<ScalarOf<V>>& rows, Use use) {
  constexpr int block = LaneModel<V>::block;
  for (Index first = 0; first < rows.size; first += block) {
    if (first % (64 * block) == 0) throw_if_stopped();
    use(first, int(std::min<Index>(block, rows.size - first)));
  }
}

}  // namespace shtarkov

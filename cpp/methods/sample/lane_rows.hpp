// A design in single precision, for draws that are made one in each lane.
#pragma once

#include <vector>

#include "linalg/row_sums.hpp"
#include "loss/lane_model.hpp"

namespace shtarkov::sampling {

using F = Pack<float>;
using Lanes = std::vector<F>;  // a vector for each lane

class LaneRows {
 public:
  // Rows taken at a time: their terms stay in cache, and 2^block fits in a float.
  static constexpr int block = 64;

  explicit LaneRows(const Rows<double>& rows)
      : size(rows.size),
        dimension(rows.columns),
        has_counts(rows.total_count() > double(rows.size)),
        counts(size),
        squares(size),
        entries_(rows.entries, rows.row(size)) {
    for (Index t = 0; t < size; ++t) {
      counts[t] = float(rows.count(t));
      squares[t] = std::inner_product(row(t), row(t + 1), row(t), 0.0f);
    }
  }

  const Index size;
  const int dimension;
  const bool has_counts;
  std::vector<float> counts, squares;  // of each row's length

  const float* row(Index t) const { return entries_.data() + t * dimension; }

  // Calls use(first row, number of rows) on each block.
  template <class Use>
  SHTARKOV_INLINE void each_block(Use use) const {
    for (Index first = 0; first < size; first += block) {
      if (first % (64 * block) == 0) throw_if_stopped();
      use(first, int(std::min<Index>(block, size - first)));
    }
  }

  // z[t] = x_(first + t) . w
  __attribute__((noinline)) void predict(Index first, int count, const F* w, F* z) const {
    constexpr int together = 8;
    const int d = dimension;
    int t = 0;
    for (; t + together <= count; t += together) {
      const float* x = row(first + t);
      F sums[together] = {};
      for (int j = 0; j < d; ++j) {
#pragma GCC unroll 8
        for (int a = 0; a < together; ++a) sums[a] += x[a * d + j] * w[j];
      }
      std::copy_n(sums, together, z + t);
    }
    predict_rows<dynamic>(row(first + t), count - t, d, w, z + t);
  }

  __attribute__((noinline)) void add_gradient(Index first, int count, const F* slopes,
                                              F* sums) const {
    shtarkov::add_gradient<dynamic>(row(first), count, dimension, slopes, sums);
  }
  __attribute__((noinline)) void add_hessian(Index first, int count, const F* curvatures,
                                             F* sums) const {
    shtarkov::add_hessian<dynamic>(row(first), count, dimension, curvatures, sums);
  }

  // The loss of a block at its predictors z. `ones` has the labels of all the rows.
  SHTARKOV_INLINE F loss(Index first, int count, const F* z, const F* ones) const {
    F linear{}, product{};  // prod (1 + tail) - 1: one logarithm serves the single rows
    for (int t = 0; t < count; ++t) {
      const float copies = counts[first + t];
      const F tail = RowTerms<F>::tail_of(z[t]), y = ones[first + t];
      linear += max((copies - y) * z[t], -y * z[t]);
      if (copies == 1) {
        product = product * (1 + tail) + tail;
      } else {
        linear += copies * log1p(tail);
      }
    }
    return linear + log1p(product);
  }

 private:
  std::vector<float> entries_;
};

SHTARKOV_INLINE F inner(const F* a, const F* b, int count) {
  return std::inner_product(a, a + count, b, F{});
}

// sum_j diagonal_j a_j b_j
SHTARKOV_INLINE F inner(const Lanes& diagonal, const F* a, const F* b) {
  F total{};
  for (std::size_t j = 0; j < diagonal.size(); ++j) total += diagonal[j] * a[j] * b[j];
  return total;
}

}  // namespace shtarkov::sampling

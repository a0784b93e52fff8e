// A view of rows that the caller owns. Design and Dataset add to it what their methods need.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "parallel/parallel.hpp"

namespace shtarkov {

// A column within this distance of the span of others, relative to its norm, is aliased with them.
inline constexpr double rank_resolution = 1e-13;

template <class S>
struct Rows {
  const S* entries;  // row-major
  Index size;
  int columns;
  const double* counts = nullptr;  // how many rows each stands for, above zero; null for one each

  const S* row(Index t) const { return entries + t * columns; }
  double count(Index t) const { return counts ? counts[t] : 1; }

  // These two pass over the rows.
  double total_count() const {
    return counts ? std::accumulate(counts, counts + size, 0.0) : double(size);
  }
  double largest_norm() const {
    double largest = 0;
    for (Index t = 0; t < size; ++t) {
      largest = std::max(largest, std::inner_product(row(t), row(t + 1), row(t), 0.0));
    }
    return std::sqrt(largest);
  }
};

}  // namespace shtarkov

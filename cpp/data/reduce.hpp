// Rewrites X in an orthonormal basis of its column space, so that no method meets rank loss or
// unlike scales. It is a singular value decomposition in which even the smallest singular values
// keep their relative accuracy.
#pragma once

#include <vector>

#include "data/rows.hpp"

namespace shtarkov {

// (X - centre) directions = rows, and |directions a|^2 = sum_j (a_j / scales_j)^2. With an
// intercept, column 0 of `rows` is constant instead, its direction is zero and its scale infinite.
struct Reduction {
  int rank = 0;                    // the intercept included
  std::vector<double> rows;        // row-major, T by rank; orthonormal under the counts
  std::vector<double> scales;      // singular values, falling
  std::vector<double> directions;  // row-major, d by rank
  std::vector<double> centre;      // column means with an intercept, zeros without
  std::vector<Index>
      pivots;  // independent columns of X that span it; none if X is wide and its rank T
  std::vector<double> amplification;  // rounding error in each column of `rows`, in units of 2^-53
};

Reduction reduce(const Rows<double>& X, bool intercept, int threads);

}  // namespace shtarkov

// The one rule for which columns are aliased, and the QR decomposition that it works on.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "data/rows.hpp"

namespace shtarkov {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// X with each column scaled by a power of two to a largest entry near 1, then centred if asked.
// Norms and means take each row as often as it is counted.
struct ScaledColumns {
  Eigen::Map<const RowMajor> raw;
  const double* counts;
  Eigen::RowVectorXd factor, mean, raw_norm;
  double least_factor;  // that of the largest entry

  ScaledColumns(const Rows<double>& X, bool centred);

  // With `counted`, each row is multiplied by the root of its count.
  RowMajor block(Index first, Index size, bool counted) const;

  // A block fits in the cache where X is narrow. One thread takes a whole panel of them, in order.
  Index block_rows() const { return std::max<Index>(256, 2 * raw.cols()); }
  Index panel_rows() const { return 64 * block_rows(); }
  Index panels() const { return (raw.rows() + panel_rows() - 1) / panel_rows(); }

  // Calls visit(panel, first row, rows) on every block.
  template <class Visit>
  void each_block(bool counted, int threads, Visit visit) const {
    parallel_for(panels(), threads, [&](Index p) {
      const Index end = std::min(raw.rows(), (p + 1) * panel_rows());
      for (Index first = p * panel_rows(); first < end; first += block_rows()) {
        throw_if_stopped();
        visit(p, first, block(first, std::min(block_rows(), end - first), counted));
      }
    });
  }
};

// A short matrix whose columns have the same inner products as those of X: R of X = QR, if X is
// tall.
Eigen::MatrixXd compress(const ScaledColumns& X, int threads);

// A = Q B with orthonormal Q; B is triangular on the columns `pivots`. The others are aliased.
struct Echelon {
  Eigen::MatrixXd transposed;  // B'
  std::vector<Index> pivots;
};

// Gram-Schmidt on A = compress(X), for at most `largest_rank` steps. It takes the columns in order,
// or with `largest_first`, by what is left of them in the caller's units.
Echelon eliminate(Eigen::MatrixXd A, const ScaledColumns& X, Index largest_rank,
                  bool largest_first);

}  // namespace shtarkov

// A view of dense or sparse rows, and their products with a few vectors at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "parallel/parallel.hpp"

namespace shtarkov {

struct Matrix {
  enum class Layout { row_major, column_major, sparse };

  Layout layout;
  const double* entries;
  Index size;
  int columns;
  const double* counts = nullptr;  // how many rows each stands for, above zero; null for one each
  // Compressed sparse rows: row t has the entries from starts[t] up to starts[t + 1].
  const std::int64_t* starts = nullptr;
  const std::int32_t* positions = nullptr;

  bool is_sparse() const { return layout == Layout::sparse; }
  double count(Index t) const { return counts ? counts[t] : 1; }
  Index stored() const { return is_sparse() ? starts[size] : size * columns; }

  // Writes row t to `columns` numbers.
  void copy_row(Index t, double* row) const;

  // How many rows to take at a time, so that they are still in the cache for a second product.
  // It is a multiple of every pack's length.
  int block_rows() const;

  // The products of the `length` rows from `first` on. `weights` and `sums` hold `outputs` numbers
  // for each column, and then one spare pack. The result for row t and output k is at
  // z[k * stride + t].
  void multiply(Index first, int length, const double* weights, int outputs, double* z,
                int stride) const;
  void add_transposed(Index first, int length, const double* z, int stride, int outputs,
                      double* sums) const;
};

// The scaled columns are (X - centre) * factor.
struct PenaltyScaling {
  std::vector<double> centre;  // means with an intercept, zeros without
  std::vector<double> factor;  // zero for a column that adds nothing to the intercept, or is zero
  std::vector<double> spread;  // the root mean square about the centre, before scaling
};

// Divides each column by its spread. Where most rows share one value, as in a rare dummy or a word,
// that would all but free the weight, so the divisor is at least half the root mean square distance
// of the other rows from that value. Without an intercept, the shared value must be zero.
// X is row-major or sparse.
PenaltyScaling scale_for_penalty(const Matrix& X, bool intercept);

}  // namespace shtarkov

// The rows of one large fit. They stay in the caller's memory, and are standardized as they are
// read.
#pragma once

#include <vector>

#include "data/rows.hpp"

namespace shtarkov {

// Python's Dataset. Row t stands for z_t = (1, (x_t - centre) * factor), without the 1 if there is
// no intercept.
struct Dataset : Rows<double> {
  bool intercept = false;
  const double* centre = nullptr;
  const double* factor = nullptr;   // zero for a column that carries nothing
  double largest_row_norm = 0;      // of the z_t
  const double* labels = nullptr;   // 0 or 1
  const double* offsets = nullptr;  // added to the linear predictors; null for zeros
  double row_error = 0;  // how far rounding may have moved a z_t, if X was itself computed
  Index stride = 1;      // row t is stored at position t * stride

  int dimension() const { return columns + intercept; }
  const double* row(Index t) const { return Rows::row(t * stride); }
  double count(Index t) const { return Rows::count(t * stride); }

  // A view of every step-th row.
  Dataset every(Index step) const {
    Dataset sample = *this;
    sample.size = (size + step - 1) / step;
    sample.stride *= step;
    return sample;
  }

  // Sums are taken in chunks that do not depend on the number of threads.
  Index chunks() const { return std::clamp<Index>(size / (4096 + 16 * columns), 1, 32); }
  Index chunk_start(Index chunk) const { return size * chunk / chunks(); }
};

struct Standardization {
  std::vector<double> centre;  // weighted means with an intercept, zeros without
  std::vector<double> factor;  // one over the weighted root mean square about the centre
  double largest_row_norm;
};

// Reads only X, its shape and the counts.
Standardization standardize(const Dataset& data, int threads);

}  // namespace shtarkov

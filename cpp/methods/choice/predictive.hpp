// Probabilities for new rows, averaged over the uncertainty of a linear classifier's weights.
#pragma once

#include "data/matrix.hpp"
#include "simd/pack.hpp"

namespace shtarkov {

// The log odds of E expit(z) for a normal z, to 0.002 in the probability. Its limits are exact for
// a small variance at the centre and in the tails, and for a large one at the centre.
template <class V>
SHTARKOV_INLINE V averaged_log_odds(V mean, V variance) {
  using S = ScalarOf<V>;
  const V spread = 1 + S(0.2) * variance;
  const V bend = (4 + S(1.296) * variance) / spread + mean * mean / (1 + S(0.7) * variance);
  return mean / sqrt(1 + variance / sqrt(bend));
}

// Python's Predictive, which describes the law. A column's numbers lie together, so that a sparse
// entry reads one place in memory.
struct Predictive {
  const double* columns;    // for each: its centre, its factor, and its row of the table
  const double* constants;  // row 0 of the table
  const double* origin;     // the products of a row of zeros, then its squared length once scaled
  // The origin leaves out the columns whose scaled centre is further from zero, as it would cancel.
  double far_centre;
  int far_columns;
  int means, projections;
  const double *loadings, *shares;
  int components;
  double radial, sharpness;
  bool normal;
  bool triangular;  // projection p is zero in the rows of the table before row p

  int outputs() const { return means / components; }
};

// Writes, for each row, its outputs or else its probabilities (two for a single output). Returns
// whether all are finite; a row gets NaN if it is not finite, overflows, or is sparse and stores
// a column twice or lacks a far one. X is not column-major.
bool predict_averaged(const Predictive& model, const Matrix& X, bool probabilities, double* results,
                      int threads);

}  // namespace shtarkov

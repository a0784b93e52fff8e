// A copy of a dataset's rows in coordinates that can be changed, for methods that pass over them
// many times. Whitening by the information keeps every later Hessian well conditioned, whatever the
// units and correlations of the columns, and makes a distance of 1 one standard error.
#pragma once

#include "data/block.hpp"
#include "linalg/vectors.hpp"

namespace shtarkov {

class WhitenedRows {
 public:
  // The coordinates start as those of the standardized columns, which must be independent.
  explicit WhitenedRows(const Dataset& data);

  int dimension() const { return d_; }
  Index size() const { return size_; }
  bool has_counts() const { return data_.counts; }
  Index blocks() const { return (size_ + Block::most_rows - 1) / Block::most_rows; }
  Block block(Index index) const;
  double count(Index t) const { return data_.count(t); }
  void copy_row(Index t, double* to, Index stride) const {
    constexpr int width = lanes<Block::P>;
    const Block::P* from =
        &entries_[t / Block::most_rows * Block::room(d_) + t % Block::most_rows / width];
    for (Index j = 0; j < d_; ++j) to[j * stride] = from[j * Block::pitch][t % width];
  }

  // Changes coordinates so that the factored matrix becomes the identity.
  void whiten(const Factor<double>& factor);

  // Coefficient j of X as given, the intercept first, is scale * normal.w, with |normal| = 1.
  struct Form {
    Vector normal;
    double scale;
  };
  Form coefficient(int j) const;
  // From the coefficients of the standardized columns to these coordinates, and back.
  Vector coordinates(Vector standardized) const;
  Vector standardized(const Vector& w) const;

  double largest_row_norm() const { return largest_row_norm_; }
  // No information matrix has a larger log determinant, in these coordinates.
  double log_determinant_bound() const { return log_determinant_bound_; }
  // What to add to a log determinant in these coordinates, for that in the standardized ones.
  double log_determinant_shift() const { return log_determinant_shift_; }

 private:
  Dataset data_;
  int d_;
  Index size_;
  mutable std::vector<Block::P> entries_;  // a Block is a view that could write
  Vector map_;                             // row-major, lower triangular: z = map_ z_standardized
  double largest_row_norm_ = 0, log_determinant_bound_ = 0, log_determinant_shift_ = 0;
};

// Rewrites w for the coordinates that WhitenedRows::whiten(factor) leaves.
void whiten_point(const Factor<double>& factor, Vector& w);

}  // namespace shtarkov

// The design by columns, and the products with it that the sampler spends its time on.
#pragma once

#include "data/rows.hpp"
#include "methods/sample/vectors.hpp"

namespace shtarkov::sampling {

class Columns {
 public:
  explicit Columns(const Rows<double>& rows);

  const Rows<double> rows;
  const Index size;
  const int dimension;
  Vector counts;  // zero in the padding

  ConstPacks operator[](int j) const { return entries_[j]; }
  void copy_row(Index t, Packs to) const {
    std::ranges::fill(to, V{});
    std::copy_n(rows.row(t), dimension, numbers(to));
  }

  // z = X w
  void multiply(ConstPacks w, Vector& z) const;
  // sums = X' r
  void multiply_transposed(const Vector& r, Vector& sums) const;

 private:
  Matrix entries_;
};

// sum_t weight_t x_t x_t'. Rows of weight zero cost next to nothing.
class Gram {
 public:
  // In single precision it is twice as fast, which suits weights that are held to one scale.
  explicit Gram(const Columns& columns, bool single = false);

  void compute();
  // The share of its diagonal entry that a pivot must keep to be good to about four digits.
  double least_pivot_share() const { return single_ ? 3e-3 : 1e-11; }

  const Columns& columns;
  Vector weights;
  Matrix upper;        // the triangle on and above the diagonal
  Index computed = 0;  // how often, as a measure of work

 private:
  void compute_single();
  template <class P>
  void add_gathered(Index packs);

  bool single_;
  Matrix gathered_;  // for each column, a run of rows times the roots of their weights
};

// The upper triangular R of a matrix R'R.
class Root {
 public:
  explicit Root(int dimension) : entries(dimension, dimension), d_(dimension), inverses_(d_) {}
  static Root of_diagonal(int dimension, const double* diagonal);
  // From and to dimension^2 numbers, row after row.
  static Root read(int dimension, const double* from);
  void write(double* to) const;

  Matrix entries;

  // The upper triangle of R'R.
  Matrix square() const;

  // Cholesky's method on gram + scale * base + ridge * I, given by upper triangles. Returns false
  // if cancellation left a pivot under `least_share` of its diagonal entry.
  bool factor(const Matrix& gram, const Matrix& base, double scale, double ridge,
              double least_share);
  // The root of gram + scale * base'base + ridge * I by Givens rotations of the rows. It is several
  // times slower, and keeps the digits that forming the matrix loses where rows differ in scale.
  void rotate_in(const Gram& gram, const Root& base, double scale, double ridge);

  void multiply(ConstPacks x, Vector& product) const;  // R x
  void multiply_transposed(const Vector& x, Vector& product) const;
  // |R (x - centre)|^2; `work` is scratch.
  double squared_distance(const Vector& x, const Vector& centre, Vector& work) const;
  void solve(Packs x) const;             // x <- R^-1 x
  void solve_transposed(Packs x) const;  // x <- R'^-1 x
  double log_determinant() const;        // of R

  // forms_t = x_t' (R'R)^-1 x_t
  void inverse_forms(const Columns& columns, Vector& forms) const;

 private:
  int d_;
  std::vector<double> inverses_;  // of the diagonal
};

// A positive semidefinite matrix in both forms.
struct Precision {
  explicit Precision(Root known) : root(std::move(known)), upper(root.square()) {}

  Root root;
  Matrix upper;

  // Sets `sum` to the root of this matrix plus gram, by whichever method keeps its digits.
  void add(const Gram& gram, Root& sum) const {
    if (!sum.factor(gram.upper, upper, 1, 0, gram.least_pivot_share()))
      sum.rotate_in(gram, root, 1, 0);
  }
};

}  // namespace shtarkov::sampling

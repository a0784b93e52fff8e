// Linear forms of w that a fit holds fixed, and the projection along them.
#pragma once

#include "linalg/vectors.hpp"

namespace shtarkov {

// Returns whether the matrix is positive definite beyond its rounding.
inline bool decompose_if_positive(Factor<double>& factor, int d) {
  for (int j = 0; j < d; ++j) {
    if (!(factor.entries[packed(j, j)] > 0)) return false;
  }
  factor.decompose();
  return factor.uncertainty < 1;
}

class HeldForms {
 public:
  // The normals need only be independent.
  explicit HeldForms(std::vector<Vector> normals) {
    for (Vector& given : normals) {
      const Vector normal = projected(projected(std::move(given)));  // twice is enough (Kahan)
      normals_.push_back(plus_multiple(Vector(normal.size()), 1 / length(normal), normal));
    }
  }

  const Vector& first() const { return normals_.front(); }

  // The part of v that changes no form.
  Vector projected(Vector v) const {
    for (const Vector& normal : normals_)
      add_multiple(-dot(normal, v), normal.data(), v.data(), std::ssize(v));
    return v;
  }

  // H <- P H P, packed, with a curvature of its own along each normal. A ridge of the size of the
  // information's rounding keeps steps short in directions whose curvature has been lost.
  void project(double* hessian, const Vector& information, int d) const {
    double largest = 0;
    for (int j = 0; j < d; ++j) largest = std::max(largest, information[packed(j, j)]);
    for (const Vector& normal : normals_) {
      Vector column = symmetric_product(hessian, normal);
      add_multiple(-(dot(normal, column) + largest) / 2, normal.data(), column.data(), d);
      for (Index i = 0; i < d; ++i) {
        double* row = hessian + packed(i);
        for (Index j = 0; j <= i; ++j) row[j] -= normal[i] * column[j] + column[i] * normal[j];
      }
    }
    for (int j = 0; j < d; ++j) hessian[packed(j, j)] += 16 * machine_epsilon<double> * largest;
  }

 private:
  std::vector<Vector> normals_;  // orthonormal
};

}  // namespace shtarkov

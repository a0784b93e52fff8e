// Vectors and symmetric matrices of a few dimensions, known at compile time.
#pragma once

#include "linalg/factor.hpp"

namespace shtarkov::small {

template <int D, class T = double>
using Vector = std::array<T, D>;
template <int D, class T = double>
using Symmetric = std::array<T, packed(D)>;

template <class T, std::size_t D>
SHTARKOV_INLINE T squared_norm(const std::array<T, D>& x) {
  T total = x[0] * x[0];
  for (std::size_t j = 1; j < D; ++j) total += x[j] * x[j];
  return total;
}

template <int D, class T>
SHTARKOV_INLINE T dot(const Vector<D, T>& x, const Vector<D>& y) {
  T total = x[0] * y[0];
  for (int j = 1; j < D; ++j) total += x[j] * y[j];
  return total;
}

// matrix += weight x x'
template <int D, class T>
SHTARKOV_INLINE void add_outer(Symmetric<D, T>& matrix, T weight, const Vector<D, T>& x) {
  for (int i = 0; i < D; ++i) {
    const T scaled = weight * x[i];
    for (int j = 0; j <= i; ++j) matrix[packed(i, j)] += scaled * x[j];
  }
}

template <std::size_t N>
std::array<double, N> sum_lanes(const std::array<Pack<double>, N>& packs) {
  std::array<double, N> totals;
  for (std::size_t k = 0; k < N; ++k) totals[k] = sum(packs[k]);
  return totals;
}

// a A + b B
template <std::size_t N>
std::array<double, N> combine(double a, std::array<double, N> A, double b,
                              const std::array<double, N>& B) {
  for (std::size_t k = 0; k < N; ++k) A[k] = a * A[k] + b * B[k];
  return A;
}

template <std::size_t N>
std::array<double, N> scaled(double a, const std::array<double, N>& A) {
  return combine(a, A, 0, {});
}

// The lower triangular R with R M R' = I.
template <int D>
class Whitening {
 public:
  Whitening() = default;
  explicit Whitening(const Symmetric<D>& matrix) {
    Factor<double, D> factor(D);
    std::copy(matrix.begin(), matrix.end(), factor.entries.begin());
    factor.decompose();
    factor.inverse_root(r_.data());
    uncertainty = factor.uncertainty;
    for (int i = 0; i < D; ++i) determinant *= r_[packed(i, i)];
  }

  double determinant = 1;  // of R, which is det(M)^(-1/2)
  double uncertainty = 0;  // about the error of R M R'

  // R <- next R, where `next` whitens R M R'.
  void follow_with(const Whitening& next) {
    Symmetric<D> product{};
    for (int i = 0; i < D; ++i) {
      for (int k = 0; k <= i; ++k) {
        for (int j = 0; j <= k; ++j)
          product[packed(i, j)] += next.r_[packed(i, k)] * r_[packed(k, j)];
      }
    }
    r_ = product;
    determinant *= next.determinant;
    uncertainty = next.uncertainty;
  }

  template <class T>
  SHTARKOV_INLINE Vector<D, T> operator()(const Vector<D, T>& x) const {
    Vector<D, T> y;
    for (int i = 0; i < D; ++i) {
      y[i] = x[0] * entry<T>(packed(i));
      for (int j = 1; j <= i; ++j) y[i] += x[j] * entry<T>(packed(i, j));
    }
    return y;
  }

  // M^-1
  Symmetric<D> inverse() const {
    Symmetric<D> result{};
    for (int i = 0; i < D; ++i) {
      Vector<D> row{};
      for (int j = 0; j <= i; ++j) row[j] = r_[packed(i, j)];
      add_outer<D>(result, 1.0, row);
    }
    return result;
  }

 private:
  // In the precision of T.
  template <class T>
  SHTARKOV_INLINE auto entry(Index k) const {
    return std::conditional_t<std::is_same_v<T, Pack<float>>, float, double>(r_[k]);
  }

  Symmetric<D> r_{};
};

}  // namespace shtarkov::small

// Small dense vectors and packed symmetric matrices of doubles.
#pragma once

#include "linalg/factor.hpp"

namespace shtarkov {

using Vector = std::vector<double>;

inline double dot(const double* x, const double* y, Index size) {
  using P = Pack<double>;
  P parts{};
  const Index whole = size & -Index(lanes<P>);
  for (Index j = 0; j < whole; j += lanes<P>) parts += load<P>(x + j) * load<P>(y + j);
  double total = whole ? sum(parts) : 0;
  for (Index j = whole; j < size; ++j) total += x[j] * y[j];
  return total;
}
inline double dot(const Vector& x, const Vector& y) {
  return dot(x.data(), y.data(), std::ssize(x));
}
inline double length(const Vector& x) { return std::sqrt(dot(x, x)); }

// y += a x
inline void add_multiple(double a, const double* __restrict x, double* __restrict y, Index size) {
  for (Index j = 0; j < size; ++j) y[j] += a * x[j];
}
// y + a x
inline Vector plus_multiple(Vector y, double a, const Vector& x) {
  add_multiple(a, x.data(), y.data(), std::ssize(x));
  return y;
}

// M x
inline Vector symmetric_product(const double* M, const Vector& x) {
  Vector y(x.size());
  for (Index i = 0; i < std::ssize(x); ++i) {
    y[i] = dot(M + packed(i), x.data(), i + 1);
    add_multiple(x[i], M + packed(i), y.data(), i);
  }
  return y;
}

}  // namespace shtarkov

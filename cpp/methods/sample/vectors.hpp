// Vectors and matrices that are padded with zeros to whole packs. The sampler works on one labeling
// at a time, so its packs run along rows or weights, not along problems as the lane solver's do.
#pragma once

#include <span>
#include <vector>

#include "parallel/parallel.hpp"
#include "simd/math.hpp"

namespace shtarkov::sampling {

using V = Pack<double>;
inline constexpr int width = lanes<V>;

// The packs that hold `size` numbers.
constexpr Index packs_for(Index size) { return (size + width - 1) / width; }

using Packs = std::span<V>;
using ConstPacks = std::span<const V>;

inline double* numbers(Packs packs) { return reinterpret_cast<double*>(packs.data()); }
inline const double* numbers(ConstPacks packs) {
  return reinterpret_cast<const double*>(packs.data());
}

struct Vector : std::vector<V> {
  explicit Vector(Index size = 0) : std::vector<V>(packs_for(size)) {}
  Vector(Index size, const double* entries) : Vector(size) { std::copy_n(entries, size, &at(0)); }

  double& at(Index i) { return reinterpret_cast<double*>(data())[i]; }
  double at(Index i) const { return reinterpret_cast<const double*>(data())[i]; }
  void zero() { std::fill(begin(), end(), V{}); }
};

// Row-major.
class Matrix {
 public:
  Matrix(Index rows, Index columns) : packs_(packs_for(columns)), entries_(rows * packs_) {}

  Packs operator[](Index i) { return {entries_.data() + i * packs_, std::size_t(packs_)}; }
  ConstPacks operator[](Index i) const {
    return {entries_.data() + i * packs_, std::size_t(packs_)};
  }
  double& at(Index i, Index j) { return numbers((*this)[i])[j]; }
  double at(Index i, Index j) const { return numbers((*this)[i])[j]; }
  Index packs() const { return packs_; }
  void zero() { std::ranges::fill(entries_, V{}); }

 private:
  Index packs_;
  std::vector<V> entries_;
};

// Both skip the packs before `first`.
SHTARKOV_INLINE double dot(ConstPacks a, ConstPacks b, std::size_t first = 0) {
  V even{}, odd{};
  std::size_t k = first;
  for (; k + 1 < a.size(); k += 2) even += a[k] * b[k], odd += a[k + 1] * b[k + 1];
  if (k < a.size()) even += a[k] * b[k];
  return quick_sum(even + odd);
}
SHTARKOV_INLINE void add_multiple(Packs to, double factor, ConstPacks x, std::size_t first = 0) {
  for (std::size_t k = first; k < to.size(); ++k) to[k] += factor * x[k];
}

SHTARKOV_INLINE void rescale(Packs x, double factor) {
  for (V& pack : x) pack *= factor;
}

// Takes from x its part along the first `count` rows of `basis`, which are orthonormal, and reports
// each multiple to `taken`. Returns the length that is left. A second pass follows if the first
// cancelled most of x.
template <class Taken>
double orthogonalize(Packs x, const Matrix& basis, int count, Taken taken) {
  double square = dot(x, x);
  for (int pass = 0; pass < 2; ++pass) {
    for (int i = 0; i < count; ++i) {
      const double along = dot(x, basis[i]);
      add_multiple(x, -along, basis[i]);
      taken(i, along);
    }
    const double before = std::exchange(square, dot(x, x));
    if (square > 1e-3 * before) break;
  }
  return std::sqrt(square);
}

// log(exp(a) + exp(b))
inline double log_add(double a, double b) {
  const double gap = std::abs(a - b);
  return std::max(a, b) + (gap > 40 ? 0 : std::log(1 + std::exp(-gap)));
}

// Finite, so that differences of logs stay numbers.
inline constexpr double log_zero = -1e30;

struct WeightedMean {
  double value = 0, log_weight = log_zero;

  void add(double log_part, double entry) {
    log_weight = log_add(log_weight, log_part);
    value += std::exp(log_part - log_weight) * (entry - value);
  }
};

// The start of a record: for each of several sums, the log of the mean weight of some draws, and
// the mean under those weights of the relative error that their fits allow.
class RecordMeans {
 public:
  explicit RecordMeans(Index sums) : errors_(sums) {}

  void add(Index sum, double log_weight, double error) {
    errors_[sum].add(log_weight, std::expm1(std::min(error, 100.0)));
  }
  // Writes the record, and starts the next.
  void finish(Index draws, double* record) {
    for (WeightedMean& mean : errors_) {
      *record++ = mean.log_weight - std::log(double(draws));
      *record++ = std::exchange(mean, {}).value;
    }
  }

 private:
  std::vector<WeightedMean> errors_;
};

}  // namespace shtarkov::sampling

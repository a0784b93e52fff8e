#include "data/dataset.hpp"

#include <Eigen/Core>
#include <cmath>

namespace shtarkov {
namespace {

using Eigen::ArrayXd;

// Of d = (x - origin) * unit, in each column.
struct Moments {
  ArrayXd first, second, largest;
  double weight = 0;

  explicit Moments(int columns) : first(ArrayXd::Zero(columns)), second(first), largest(first) {}
};

void add_row(const double* __restrict x, double weight, int columns, const double* origin,
             const double* unit, double* __restrict first, double* __restrict second,
             double* __restrict largest) {
  for (int j = 0; j < columns; ++j) {
    const double d = (x[j] - origin[j]) * unit[j];
    first[j] += weight * d;
    second[j] += weight * d * d;
    largest[j] = std::max(largest[j], std::abs(d));
  }
}

Moments moments(const Dataset& data, const ArrayXd& origin, const ArrayXd& unit, int threads) {
  std::vector<Moments> parts(data.chunks(), Moments(0));
  parallel_for(data.chunks(), threads, [&](Index chunk) {
    Moments part(data.columns);
    for (Index t = data.chunk_start(chunk), end = data.chunk_start(chunk + 1); t < end; ++t) {
      part.weight += data.count(t);
      add_row(data.row(t), data.count(t), data.columns, origin.data(), unit.data(),
              part.first.data(), part.second.data(), part.largest.data());
    }
    parts[chunk] = std::move(part);
  });
  Moments total(data.columns);
  for (const Moments& part : parts) {
    total.first += part.first;
    total.second += part.second;
    total.largest = total.largest.max(part.largest);
    total.weight += part.weight;
  }
  return total;
}

double largest_row_norm(const Dataset& data, const ArrayXd& centre, const ArrayXd& factor,
                        int threads) {
  ArrayXd squares(data.chunks());
  parallel_for(data.chunks(), threads, [&](Index chunk) {
    double largest = 0;
    for (Index t = data.chunk_start(chunk), end = data.chunk_start(chunk + 1); t < end; ++t) {
      const Eigen::Map<const ArrayXd> x(data.row(t), data.columns);
      largest = std::max(largest, ((x - centre) * factor).square().sum());
    }
    squares[chunk] = largest;
  });
  return std::sqrt(squares.maxCoeff() + data.intercept);
}

}  // namespace

Standardization standardize(const Dataset& data, int threads) {
  ArrayXd origin = ArrayXd::Zero(data.columns), unit = ArrayXd::Ones(data.columns);
  if (data.intercept) {
    // Moments about the heaviest row lose at most log10(size) digits to cancellation.
    const double* w = data.counts;
    origin = ArrayXd::Map(data.row(w ? std::max_element(w, w + data.size) - w : 0), data.columns);
  }
  Moments sums = moments(data, origin, unit, threads);
  // Any other column is zero, or aliased with the intercept.
  const Eigen::ArrayX<bool> varies = sums.largest > (rank_resolution * origin.abs()).max(1e-290);
  if ((varies && (sums.largest < 1e-100 || sums.largest > 1e100)).any()) {
    unit = varies.select(sums.largest.inverse(), unit);
    sums = moments(data, origin, unit, threads);
  }
  const ArrayXd mean = sums.first * (data.intercept / sums.weight);
  const ArrayXd variance = sums.second / sums.weight - mean.square();
  const ArrayXd centre = origin + mean / unit;
  const ArrayXd factor = (varies && variance > 0).select(unit / variance.sqrt(), 0);
  return {{centre.begin(), centre.end()},
          {factor.begin(), factor.end()},
          largest_row_norm(data, centre, factor, threads)};
}

}  // namespace shtarkov

#include "data/matrix.hpp"

#include <Eigen/Core>
#include <algorithm>

#include "data/rows.hpp"
#include "simd/pack.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr int width = lanes<V>;

template <class Scalar, int Order>
using Dense = Eigen::Map<
    std::conditional_t<std::is_const_v<Scalar>, const Eigen::Matrix<double, -1, -1, Order>,
                       Eigen::Matrix<double, -1, -1, Order>>,
    0, Eigen::OuterStride<>>;

// Calls use(block), with the dense rows from `first` on as an Eigen matrix.
void with_block(const Matrix& X, Index first, int length, auto use) {
  if (X.layout == Matrix::Layout::row_major) {
    use(Dense<const double, Eigen::RowMajor>(X.entries + first * X.columns, length, X.columns,
                                             X.columns));
  } else {
    use(Dense<const double, Eigen::ColMajor>(X.entries + first, length, X.columns, X.size));
  }
}

// Calls visit(column, entry, count) for each stored entry.
void for_each_entry(const Matrix& X, auto visit) {
  for (Index t = 0; t < X.size; ++t) {
    if (t % 1024 == 0) throw_if_stopped();
    const double count = X.count(t);
    if (X.is_sparse()) {
      for (Index i = X.starts[t]; i < X.starts[t + 1]; ++i) {
        visit(X.positions[i], X.entries[i], count);
      }
    } else {
      const double* row = X.entries + t * X.columns;
      for (Index j = 0; j < X.columns; ++j) visit(j, row[j], count);
    }
  }
}

}  // namespace

void Matrix::copy_row(Index t, double* row) const {
  if (is_sparse()) {
    std::fill_n(row, columns, 0.0);
    for (Index i = starts[t]; i < starts[t + 1]; ++i) row[positions[i]] = entries[i];
    return;
  }
  for (Index j = 0; j < columns; ++j) {
    row[j] = entries[layout == Layout::row_major ? t * columns + j : j * size + t];
  }
}

int Matrix::block_rows() const {
  constexpr int cached_entries = 1 << 15, multiple = 16, most = 512;
  // Shorter pieces of a column would defeat the processor's prefetching.
  const int least = layout == Layout::row_major ? multiple : most / 2;
  return std::clamp(cached_entries / (columns + 1) / multiple * multiple, least, most);
}

void Matrix::multiply(Index first, int length, const double* weights, int outputs, double* z,
                      int stride) const {
  if (!is_sparse()) {
    with_block(*this, first, length, [&](const auto& block) {
      if (outputs == 1) {
        Eigen::VectorXd::Map(z, length).noalias() = block * Eigen::VectorXd::Map(weights, columns);
      } else {
        Dense<double, Eigen::ColMajor>(z, length, outputs, stride).noalias() =
            block * Dense<const double, Eigen::RowMajor>(weights, columns, outputs, outputs);
      }
    });
    return;
  }
  for (int t = 0; t < length; ++t) {
    const Index begin = starts[first + t], end = starts[first + t + 1];
    if (outputs == 1) {  // Gathering into packs is no faster than this.
      double total = 0;
      for (Index i = begin; i < end; ++i) total += entries[i] * weights[positions[i]];
      z[t] = total;
      continue;
    }
    for (int k = 0; k < outputs; k += width) {
      V total{};
      for (Index i = begin; i < end; ++i) {
        total += entries[i] * load<V>(weights + Index(positions[i]) * outputs + k);
      }
      for (int lane = 0; lane < std::min(width, outputs - k); ++lane) {
        z[(k + lane) * stride + t] = total[lane];
      }
    }
  }
}

void Matrix::add_transposed(Index first, int length, const double* z, int stride, int outputs,
                            double* sums) const {
  if (!is_sparse()) {
    with_block(*this, first, length, [&](const auto& block) {
      if (outputs == 1) {
        Eigen::VectorXd::Map(sums, columns).noalias() +=
            block.transpose() * Eigen::VectorXd::Map(z, length);
      } else {
        Dense<double, Eigen::RowMajor>(sums, columns, outputs, outputs).noalias() +=
            block.transpose() * Dense<const double, Eigen::ColMajor>(z, length, outputs, stride);
      }
    });
    return;
  }
  for (int t = 0; t < length; ++t) {
    const Index begin = starts[first + t], end = starts[first + t + 1];
    if (outputs == 1) {
      const double factor = z[t];
      for (Index i = begin; i < end; ++i) sums[positions[i]] += entries[i] * factor;
      continue;
    }
    for (int k = 0; k < outputs; k += width) {
      V factors{};  // The lanes past the last output add zeros to the next column.
      for (int lane = 0; lane < std::min(width, outputs - k); ++lane) {
        factors[lane] = z[(k + lane) * stride + t];
      }
      for (Index i = begin; i < end; ++i) {
        double* to = sums + Index(positions[i]) * outputs + k;
        store(to, load<V>(to) + entries[i] * factors);
      }
    }
  }
}

PenaltyScaling scale_for_penalty(const Matrix& X, bool intercept) {
  const int d = X.columns;
  double total = 0;
  for (Index t = 0; t < X.size; ++t) total += X.count(t);

  // Boyer and Moore's vote ends on the value of the majority, if there is one.
  std::vector<double> common(d), lead(d), largest(d), unstored(d, total);
  const auto vote = [common = common.data(), lead = lead.data()](Index j, double x, double count) {
    const double held = common[j], margin = lead[j] + (x == held ? count : -count);
    common[j] = margin < 0 ? x : held;
    lead[j] = std::abs(margin);
  };
  for_each_entry(X, [=, largest = largest.data(), unstored = unstored.data()](Index j, double x,
                                                                              double count) {
    vote(j, x, count);
    largest[j] = std::max(largest[j], std::abs(x));
    unstored[j] -= count;
  });
  std::vector<double> units(d);  // keep the squares in range
  for (int j = 0; j < d; ++j) {
    // With fractional counts, a full column is left with their rounding.
    if (unstored[j] < 1e-12 * total) unstored[j] = 0;
    vote(j, 0, unstored[j]);
    if (!intercept) common[j] = 0;
    units[j] = 1 / std::max(largest[j], 1e-300);
  }

  std::vector<double> others(d), sums(d), squares(d);
  const auto add = [common = common.data(), units = units.data(), others = others.data(),
                    sums = sums.data(), squares = squares.data()](Index j, double x, double count) {
    const double distance = (x / 2 - common[j] / 2) * (2 * units[j]);
    others[j] += distance != 0 ? count : 0;
    sums[j] += count * distance;
    squares[j] += count * distance * distance;
  };
  for_each_entry(X, add);

  PenaltyScaling scaling{common, std::vector<double>(d), std::vector<double>(d)};
  for (int j = 0; j < d; ++j) {
    add(j, 0, unstored[j]);
    const double mean = intercept ? sums[j] / total : 0;
    const double spread = std::sqrt(std::max(squares[j] / total - mean * mean, 0.0));
    scaling.centre[j] += mean / units[j];
    if (spread <= rank_resolution) continue;
    const double least = others[j] < total / 2 ? std::sqrt(squares[j] / others[j]) / 2 : 0;
    scaling.factor[j] = units[j] / std::max(spread, least);
    scaling.spread[j] = spread / units[j];
  }
  return scaling;
}

}  // namespace shtarkov

#include "data/rank.hpp"

#include <Eigen/QR>

namespace shtarkov {

using Eigen::MatrixXd;
using Eigen::RowVectorXd;
using Eigen::VectorXd;

ScaledColumns::ScaledColumns(const Rows<double>& X, bool centred)
    : raw(X.entries, X.size, X.columns), counts(X.counts) {
  factor = mean = raw_norm = RowVectorXd::Zero(X.columns);
  for (Index t = 0; t < X.size; ++t) factor = factor.cwiseMax(raw.row(t).cwiseAbs());
  const auto inverse_power = [](double x) {
    return x > 0 ? std::ldexp(1.0, -std::max(std::ilogb(x), -1000)) : 1;
  };
  least_factor = inverse_power(X.columns ? factor.maxCoeff() : 0);
  for (double& f : factor) f = inverse_power(f);
  for (Index t = 0; t < X.size; ++t)
    raw_norm += X.count(t) * raw.row(t).cwiseProduct(factor).cwiseAbs2();
  raw_norm = raw_norm.cwiseSqrt();
  // The second pass removes the rounding of the first, which would pass for a direction.
  for (int pass = 0; centred && pass < 2; ++pass) {
    RowVectorXd total = RowVectorXd::Zero(X.columns);
    for (Index t = 0; t < X.size; ++t)
      total += X.count(t) * (raw.row(t).cwiseProduct(factor) - mean);
    mean += total / X.total_count();
  }
}

RowMajor ScaledColumns::block(Index first, Index size, bool counted) const {
  RowMajor rows(size, raw.cols());
  for (Index t = 0; t < size; ++t) {
    rows.row(t) = raw.row(first + t).cwiseProduct(factor) - mean;
    if (counted && counts) rows.row(t) *= std::sqrt(counts[first + t]);
  }
  return rows;
}

MatrixXd compress(const ScaledColumns& X, int threads) {
  const Index size = X.raw.rows(), columns = X.raw.cols();
  if (size <= 4 * columns || columns == 0) return X.block(0, size, true);
  // Householder's method keeps each column's rounding error in proportion to that column's norm.
  const auto absorb = [&](MatrixXd& R, const auto& rows) {
    MatrixXd stacked(columns + rows.rows(), columns);
    stacked << R, rows;
    const Eigen::HouseholderQR<Eigen::Ref<MatrixXd>> in_place(stacked);
    R = stacked.topRows(columns).triangularView<Eigen::Upper>();
  };
  std::vector<MatrixXd> triangles(X.panels(), MatrixXd::Zero(columns, columns));
  X.each_block(true, threads,
               [&](Index p, Index, const RowMajor& rows) { absorb(triangles[p], rows); });
  for (std::size_t p = 1; p < triangles.size(); ++p) absorb(triangles[0], triangles[p]);
  return std::move(triangles[0]);
}

Echelon eliminate(MatrixXd A, const ScaledColumns& X, Index largest_rank, bool largest_first) {
  Echelon echelon{MatrixXd::Zero(A.cols(), std::min(largest_rank, A.cols())), {}};
  RowVectorXd magnitude = X.raw_norm;  // of what has gone into each column, and so of its rounding
  std::vector<Index> open(A.cols());
  std::iota(open.begin(), open.end(), 0);
  VectorXd norms(A.cols());
  for (Index k = 0; k < echelon.transposed.cols(); ++k) {
    throw_if_stopped();
    for (Index j : open) norms[j] = A.col(j).norm();
    std::erase_if(open, [&](Index j) { return norms[j] <= rank_resolution * magnitude[j]; });
    if (open.empty()) break;
    const auto size_of = [&](Index j) { return largest_first ? norms[j] / X.factor[j] : 0; };
    const auto best = std::ranges::max_element(open, {}, size_of);
    const Index pivot = *best;
    open.erase(best);
    echelon.pivots.push_back(pivot);
    echelon.transposed(pivot, k) = norms[pivot];
    A.col(pivot) /= norms[pivot];
    for (Index j : open) {
      const double along = A.col(pivot).dot(A.col(j));
      A.col(j) -= along * A.col(pivot);
      echelon.transposed(j, k) = along;
      magnitude[j] = std::max(magnitude[j], std::abs(along) / norms[pivot] * magnitude[pivot]);
    }
  }
  echelon.transposed.conservativeResize(Eigen::NoChange, Index(echelon.pivots.size()));
  return echelon;
}

}  // namespace shtarkov

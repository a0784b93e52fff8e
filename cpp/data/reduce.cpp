#include "data/reduce.hpp"

#include <Eigen/Eigenvalues>
#include <future>
#include <limits>
#include <optional>
#include <thread>

#include "data/rank.hpp"

namespace shtarkov {
namespace {

using Eigen::MatrixXd;
using Eigen::RowVectorXd;
using Eigen::VectorXd;
using Spectrum = Eigen::SelfAdjointEigenSolver<MatrixXd>;  // the eigenvalues rise

// From this rank on, Jacobi's sweeps cost several times a symmetric eigenproblem.
constexpr Index large_rank = 40;
// A column whose rounding plain sums would amplify more than this gets compensated sums.
constexpr double most_amplification = 1e3;
// The largest ratio of eigenvalues at which a Gram matrix is decomposed in place of X.
constexpr double well_conditioned = 1e5;
// A Gram matrix keeps four digits of a singular value that is this share of the largest entries.
constexpr double least_gram_share = 1e-6;
constexpr Index slow_spectrum =
    500;                         // columns, from which an eigenproblem takes a tenth of a second
constexpr int most_sweeps = 60;  // Jacobi's method takes about ten

// Adds A A' to the lower triangle.
void add_gram(MatrixXd& gram, const MatrixXd& A) {
  gram.selfadjointView<Eigen::Lower>().rankUpdate(A);
}

// Eigen's solver cannot be interrupted, and takes seconds on two thousand columns. So it runs on a
// thread that owns a copy of the matrix, and that an interrupt leaves to finish by itself.
Spectrum spectrum_of(const MatrixXd& gram) {
  if (gram.rows() < slow_spectrum) return Spectrum(gram);
  std::packaged_task<Spectrum()> task([gram] { return Spectrum(gram); });
  std::future<Spectrum> spectrum = task.get_future();
  std::thread(std::move(task)).detach();
  while (spectrum.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    throw_if_stopped();
  }
  return spectrum.get();
}

MatrixXd gram_of_columns(const MatrixXd& A) {
  MatrixXd gram = MatrixXd::Zero(A.cols(), A.cols());
  add_gram(gram, A.transpose());
  return gram;
}

// A rotation that leaves the columns of units * diag(scales) nearly orthogonal, applied to them.
// Unlike scales need none: Jacobi's method then converges in a few sweeps.
MatrixXd precondition(MatrixXd& units, VectorXd& scales) {
  const Index rank = units.cols();
  const double largest = rank ? scales.maxCoeff() : 0;
  if (rank < large_rank || !(scales.minCoeff() > least_gram_share * largest)) {
    return MatrixXd::Identity(rank, rank);
  }
  const MatrixXd columns = units * (scales / largest).asDiagonal();
  MatrixXd rotation = spectrum_of(gram_of_columns(columns)).eigenvectors();
  units = columns * rotation;
  scales.setConstant(largest);
  return rotation;
}

// One-sided Jacobi. Column j stands for scales[j] * units.col(j), with the two kept apart so that
// no square overflows. Returns the rotation that made the columns orthogonal.
MatrixXd orthogonalize(MatrixXd& units, VectorXd& scales) {
  const Index rank = units.cols();
  MatrixXd rotation = precondition(units, scales);
  const double orthogonal = 0x1p-52 * std::sqrt(double(units.rows()));
  const auto normalize = [&](Index j) {
    const double norm = units.col(j).norm();
    units.col(j) /= norm;
    scales[j] *= norm;
  };
  VectorXd kept;
  const auto mix = [&](MatrixXd& M, Index i, Index j, double c, double into_i, double into_j) {
    kept = M.col(i);
    M.col(i) = c * (kept + into_i * M.col(j));
    M.col(j) = c * (M.col(j) - into_j * kept);
  };
  for (Index j = 0; j < rank; ++j) normalize(j);
  for (int sweep = 0, rotations = 1; rotations > 0 && sweep < most_sweeps; ++sweep) {
    rotations = 0;
    for (Index p = 0; p < rank; ++p) {
      throw_if_stopped();
      for (Index q = p + 1; q < rank; ++q) {
        const double cosine = units.col(p).dot(units.col(q));
        if (std::abs(cosine) <= orthogonal) continue;
        const auto [large, small] = scales[p] >= scales[q] ? std::pair{p, q} : std::pair{q, p};
        const double ratio = scales[small] / scales[large];
        const double half_gap = (1 - ratio) * (1 + ratio) / 2;
        const double tangent_over_ratio =
            cosine / (half_gap + std::hypot(half_gap, ratio * cosine));
        const double tangent = tangent_over_ratio * ratio;
        const double c = 1 / std::sqrt(1 + tangent * tangent);
        mix(units, large, small, c, tangent * ratio, tangent_over_ratio);
        mix(rotation, large, small, c, tangent, tangent);
        normalize(p);
        normalize(q);
        ++rotations;
      }
    }
  }
  return rotation;
}

Reduction allocate(const ScaledColumns& X, Index width) {
  Reduction result;
  result.rank = int(width);
  result.rows.resize(X.raw.rows() * width);
  result.scales.assign(width, std::numeric_limits<double>::infinity());
  result.directions.assign(X.raw.cols() * width, 0);
  result.amplification.assign(width, 1);
  for (Index j = 0; j < X.raw.cols(); ++j) result.centre.push_back(X.mean[j] / X.factor[j]);
  return result;
}

// The last `count` columns of a row-major matrix of the reduction.
auto last_columns(std::vector<double>& matrix, Index rows, Index count) {
  return Eigen::Map<RowMajor>(matrix.data(), rows, Index(matrix.size()) / rows).rightCols(count);
}

// A sum of products that carries its own rounding error along, for twice the precision.
struct CompensatedSum {
  double sum = 0, lost = 0;

  void add(double a, double b) {
    const double product = std::fma(a, b, 0.0);  // which the compiler may not fuse with the sum
    const double total = sum + product, moved = total - sum;
    lost += std::fma(a, b, -product) + ((sum - (total - moved)) + (product - moved));
    sum = total;
  }
};

// Nearly collinear columns cancel in X mixing, and plain rounding would then break ties between
// rows, on which the regret of unbounded weights depends.
double compensated_entry(const ScaledColumns& X, const std::vector<Index>& chosen,
                         const RowMajor& mixing, Index t, Index column) {
  CompensatedSum entry;
  for (Index k = 0; k < mixing.rows(); ++k) {
    entry.add(X.raw(t, chosen[k]) * X.factor[chosen[k]], mixing(k, column));
    entry.add(-X.mean[chosen[k]], mixing(k, column));
  }
  return entry.sum + entry.lost;
}

// rows = X[:, pivots] mixing, which treats every row alike and so keeps ties between rows.
// `norms` are those of the pivots.
void mix_columns(const ScaledColumns& X, const VectorXd& norms, const RowMajor& mixing, int threads,
                 Reduction& result) {
  const std::vector<Index>& chosen = result.pivots;
  auto amplification = last_columns(result.amplification, 1, mixing.cols());
  for (Index i = 0; i < norms.size(); ++i) amplification += norms[i] * mixing.row(i).cwiseAbs();
  auto rows = last_columns(result.rows, X.raw.rows(), mixing.cols());
  X.each_block(false, threads, [&](Index, Index first, const RowMajor& block) {
    RowMajor part(block.rows(), mixing.rows());
    for (Index t = 0; t < part.rows(); ++t) {
      for (Index k = 0; k < part.cols(); ++k) part(t, k) = block(t, chosen[k]);
    }
    // Through an aligned copy: a product's rounding depends on where its result starts.
    rows.middleRows(first, block.rows()) = RowMajor(part * mixing);
    for (Index j = 0; j < mixing.cols(); ++j) {
      for (Index t = first; amplification(0, j) > most_amplification && t < first + block.rows();
           ++t) {
        rows(t, j) = compensated_entry(X, chosen, mixing, t, j);
      }
    }
  });
}

// The reduction from the eigenvectors of X'X or XX', whichever is smaller. That squares the
// condition number, so it serves only where X is far from losing rank.
std::optional<Reduction> reduce_by_gram(const ScaledColumns& X, bool intercept, int threads) {
  const Index size = X.raw.rows(), columns = X.raw.cols();
  const bool tall = size > columns;
  const Index rank = tall ? columns : size - intercept;
  // These weights bring the columns to one common unit.
  const RowVectorXd weights = X.least_factor / X.factor.array();
  MatrixXd gram, wide;
  if (tall) {
    std::vector<MatrixXd> parts(X.panels(), MatrixXd::Zero(columns, columns));
    X.each_block(true, threads, [&](Index p, Index, const RowMajor& rows) {
      add_gram(parts[p], weights.asDiagonal() * rows.transpose());
    });
    for (std::size_t p = 1; p < parts.size(); ++p) parts[0] += parts[p];
    gram = std::move(parts[0]);
    if (gram.diagonal().maxCoeff() > well_conditioned * gram.diagonal().minCoeff()) return {};
  } else {
    wide = weights.asDiagonal() * X.block(0, size, true).transpose();
    gram = gram_of_columns(wide);
  }
  const Spectrum spectrum = spectrum_of(gram);
  const VectorXd squares = spectrum.eigenvalues().tail(rank).reverse(), roots = squares.cwiseSqrt();
  // The second test keeps the rounding of a large mean from passing for a direction.
  if (!(well_conditioned * squares[rank - 1] > squares[0] &&
        roots[rank - 1] > least_gram_share * X.raw_norm.cwiseProduct(weights).maxCoeff())) {
    return {};
  }
  const MatrixXd vectors = spectrum.eigenvectors().rightCols(rank).rowwise().reverse();
  Reduction result = allocate(X, rank + intercept);
  last_columns(result.scales, 1, rank) = roots.transpose() / X.least_factor;
  auto directions = last_columns(result.directions, columns, rank);
  if (tall) {
    const RowMajor axes = vectors * roots.cwiseInverse().asDiagonal();
    directions = axes * X.least_factor;
    result.pivots.resize(columns);
    std::iota(result.pivots.begin(), result.pivots.end(), 0);
    const VectorXd norms = gram.diagonal().cwiseSqrt().cwiseQuotient(weights.transpose());
    mix_columns(X, norms, weights.asDiagonal() * axes, threads, result);
  } else {
    directions = MatrixXd(wide * vectors) * squares.cwiseInverse().asDiagonal() * X.least_factor;
    auto rows = last_columns(result.rows, size, rank);
    rows = vectors;
    for (Index t = 0; X.counts && t < size; ++t) rows.row(t) /= std::sqrt(X.counts[t]);
    last_columns(result.amplification, 1, rank) = squares[0] * squares.cwiseInverse().transpose();
  }
  return result;
}

Reduction reduce_by_rotations(const ScaledColumns& X, bool intercept, int threads) {
  const Index size = X.raw.rows(), columns = X.raw.cols();
  const MatrixXd compressed = compress(X, threads);
  const auto [transposed, pivots] = eliminate(compressed, X, size - intercept, true);
  const Index rank = Index(pivots.size());

  MatrixXd units(columns, rank);
  VectorXd scales(rank);
  for (Index k = 0; k < rank; ++k) {
    scales[k] = transposed(pivots[k], k) / X.factor[pivots[k]];
    units.col(k) = transposed.col(k).cwiseQuotient(X.factor.transpose()) / scales[k];
  }
  const MatrixXd rotation = orthogonalize(units, scales);
  std::vector<Index> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](Index a, Index b) { return scales[a] > scales[b]; });

  RowMajor mixing(rank, rank);
  VectorXd norms(rank);
  for (Index i = rank - 1; i >= 0; --i) {
    throw_if_stopped();
    for (Index k = 0; k < rank; ++k) mixing(i, k) = rotation(i, order[k]);
    for (Index j = i + 1; j < rank; ++j) mixing.row(i) -= transposed(pivots[j], i) * mixing.row(j);
    mixing.row(i) /= transposed(pivots[i], i);
    norms[i] = compressed.col(pivots[i]).norm();
  }
  const Index width = rank + intercept;
  Reduction result = allocate(X, width);
  result.pivots = pivots;
  mix_columns(X, norms, mixing, threads, result);

  for (Index k = 0; k < rank; ++k) {
    const Index to = k + intercept, from = order[k];
    result.scales[to] = scales[from];
    for (Index j = 0; j < columns; ++j) {
      result.directions[j * width + to] = units(j, from) / scales[from];
    }
  }
  // An entry of 1e-20 is lost in a unit vector, and still counts on a column 1e20 times larger.
  // So the pivots' entries are solved for again, from X directions = rows.
  for (Index k = 0; k < rank; ++k) {
    throw_if_stopped();
    Eigen::Map<VectorXd, 0, Eigen::InnerStride<>> direction(
        result.directions.data() + k + intercept, columns, Eigen::InnerStride<>(width));
    VectorXd scaled = direction.cwiseQuotient(X.factor.transpose());
    for (Index i = rank - 1; i >= 0; --i) {
      const Index pivot = pivots[i];
      scaled[pivot] = 0;
      scaled[pivot] =
          (rotation(i, order[k]) - transposed.col(i).dot(scaled)) / transposed(pivot, i);
      direction[pivot] = scaled[pivot] * X.factor[pivot];
    }
  }
  return result;
}

}  // namespace

Reduction reduce(const Rows<double>& rows, bool intercept, int threads) {
  const ScaledColumns X(rows, intercept);
  std::optional<Reduction> result;
  if (std::min<Index>(rows.size, rows.columns) >= large_rank)
    result = reduce_by_gram(X, intercept, threads);
  if (!result) result = reduce_by_rotations(X, intercept, threads);
  const double constant = 1 / std::sqrt(rows.total_count());
  for (Index t = 0; intercept && t < rows.size; ++t) result->rows[t * result->rank] = constant;
  return std::move(*result);
}

}  // namespace shtarkov

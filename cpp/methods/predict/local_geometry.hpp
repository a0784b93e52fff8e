// What a grid needs to know at one point w: the fit to the labels seen, how fine the grid must be
// there, and the prior whose mixture imitates the normalized maximum likelihood.
#pragma once

#include <span>

#include "data/design.hpp"
#include "linalg/small.hpp"
#include "loss/lane_model.hpp"

namespace shtarkov {

using namespace small;

// The density, apart from the penalty, is exp(correction) times `jeffreys`.
struct PriorDensity {
  double jeffreys, correction;
};

// Vectorized over rows, in the precision S. The columns must have unit mean square.
template <int D, class S>
class LocalGeometry {
  using V = Pack<S>;

 public:
  // The grid is to serve until `until` labels have been seen. GridPlan explains `blur`.
  LocalGeometry(const Design& design, std::span<const double> labels, Index until, double blur)
      : metric_(design.weights.metric),
        blur_(blur),
        blocks_((design.size + lanes<V> - 1) / lanes<V>),
        terms_(blocks_.size()),
        seen_blocks_((Index(labels.size()) + lanes<V> - 1) / lanes<V>) {
    for (Index t = 0; t < design.size; ++t) {
      Block& block = blocks_[t / lanes<V>];
      const int lane = int(t % lanes<V>);
      for (int j = 0; j < D; ++j) {
        block.x[j][lane] = S(design.row(t)[j]);
        block.square[lane] += S(design.row(t)[j] * design.row(t)[j]);
      }
      const double for_prior = prior_rows * (1 + block.square[lane]) / double(design.size);
      block.resolved[lane] = S(std::min((t < until) + for_prior, 1.0));
      if (t < Index(labels.size())) {
        block.seen[lane] = 1;
        block.label[lane] = S(labels[t]);
      }
    }
  }

  // The penalized log-likelihood of the labels seen. It is concave in w.
  double log_fit(const Vector<D>& w) const {
    double total = 0;
    for (Index first = 0; first < seen_blocks_; first += blocks_in_product) {
      V loss{}, product = broadcast<V>(1);
      for (Index b = first; b < std::min(first + blocks_in_product, seen_blocks_); ++b) {
        const Block& block = blocks_[b];
        const V z = linear_predictor(block, w);
        const RowTerms<V> terms(z, block.label);
        loss += block.seen * terms.excess * z;
        product *= 1 + block.seen * terms.tail;
      }
      total += quick_sum(loss + log(product));
    }
    for (int j = 0; j < D; ++j) total += metric_[j] * w[j] * w[j] / 2;
    return -total;
  }

  // The metric in which the grid takes equal steps: the Hessian H(w), with the curvature q(z) of
  // each row replaced by 16 / (8 + z^2)^2. That agrees near z = 0, and its slow tail gives warning
  // of a row's boundary. A barrier keeps each step below the distance to the nearest boundary: it
  // is the sum of x x' / (8 + z^2), with each term scaled by its size over the 2-norm of all sizes.
  // Another keeps the step below |w|.
  Symmetric<D> resolution(const Vector<D>& w) const {
    Symmetric<D, V> curvature{}, barrier{};
    V sizes{};
    const S blurred = S(blur_ * blur_ * squared_norm(w) / D);
    for (const Block& block : blocks_) {
      const V z = linear_predictor(block, w);
      const V spread = (8 + blurred * block.square) + z * z;
      const V weight = block.resolved / (spread * spread);
      add_outer<D>(curvature, weight, block.x);
      add_outer<D>(barrier, weight * block.square, block.x);
      sizes += weight * block.square * block.square;
    }
    const double scale = row_barrier / std::sqrt(quick_sum(sizes) + 1e-200);
    for (int k = 0; k < packed(D); ++k) curvature[k] = 16 * curvature[k] + S(scale) * barrier[k];
    return penalized(totals(curvature), norm_barrier / (8 + squared_norm(w)));
  }

  // For H(w), plus a diagonal. It keeps the rows' terms for prior().
  Whitening<D> whitening(const Vector<D>& w, const Vector<D>& added = {}) {
    Symmetric<D, V> sums{};
    for (std::size_t b = 0; b < blocks_.size(); ++b) {
      const RowTerms<V> terms(linear_predictor(blocks_[b], w), V{});
      terms_[b] = {terms.curvature, terms.slope};
      add_outer<D>(sums, terms.curvature, blocks_[b].x);
    }
    Symmetric<D> hessian = penalized(totals(sums), 0);
    for (int j = 0; j < D; ++j) hessian[packed(j, j)] += added[j];
    return Whitening<D>(hessian);
  }

  // Jeffreys' prior is sqrt(det(H / 2 pi)). By Laplace's method, its mixture gives a labeling the
  // probability exp(F) (1 - c + ...) / S, where in coordinates that make H = I
  //   c = |third derivative|^2 / 6 - trace(trace(fourth derivative)) / 8.
  // The series fails where few rows are near the boundary, so c is squashed into (-1, 1).
  PriorDensity prior(const Whitening<D>& whiten) const {
    const double c = laplace_error(whiten);
    return {std::pow(2 * std::numbers::pi, -D / 2.0) / whiten.determinant, c / (1 + std::abs(c))};
  }

 private:
  // The prior varies about as fast as the likelihood of this many rows, and faster round a row of
  // high leverage.
  static constexpr double prior_rows = 12;
  static constexpr double row_barrier = 8;
  static constexpr double norm_barrier = 8;
  static constexpr Index blocks_in_product = 64;  // of numbers up to 2, which must not overflow

  struct Block {
    Vector<D, V> x;
    V square, label, seen, resolved;
  };
  struct Terms {
    V curvature, probability;
  };

  static SHTARKOV_INLINE V linear_predictor(const Block& block, const Vector<D>& w) {
    V z = block.x[0] * S(w[0]);
    for (int j = 1; j < D; ++j) z += block.x[j] * S(w[j]);
    return z;
  }

  static SHTARKOV_INLINE Symmetric<D> totals(const Symmetric<D, V>& packs) {
    Symmetric<D> matrix;
    for (int k = 0; k < packed(D); ++k) matrix[k] = quick_sum(packs[k]);
    return matrix;
  }

  Symmetric<D> penalized(Symmetric<D> matrix, double ridge) const {
    for (int j = 0; j < D; ++j) matrix[packed(j, j)] += metric_[j] + ridge;
    return matrix;
  }

  double laplace_error(const Whitening<D>& whiten) const {
    V third[packed(D)][D] = {}, fourth{};
    for (std::size_t b = 0; b < blocks_.size(); ++b) {
      const Vector<D, V> white = whiten(blocks_[b].x);
      const V leverage = squared_norm(white);
      const auto [q, p] = terms_[b];
      fourth += q * (1 - 6 * q) * leverage * leverage;
      const V skew = q * (1 - 2 * p);
      for_each_triple([&](int i, int j, int k) {
        third[packed(i, j)][k] += ((skew * white[i]) * white[j]) * white[k];
      });
    }
    double square = 0;
    for_each_triple([&](int i, int j, int k) {
      const double entry = quick_sum(third[packed(i, j)][k]);
      square += (i == k ? 1 : i == j || j == k ? 3 : 6) * entry * entry;
    });
    return square / 6 - quick_sum(fourth) / 8;
  }

  template <class Visit>
  static SHTARKOV_INLINE void for_each_triple(Visit visit) {
#pragma GCC unroll 4
    for (int i = 0; i < D; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j <= i; ++j) {
#pragma GCC unroll 4
        for (int k = 0; k <= j; ++k) visit(i, j, k);
      }
    }
  }

  const double* metric_;
  double blur_;
  std::vector<Block> blocks_;
  std::vector<Terms> terms_;
  Index seen_blocks_;
};

}  // namespace shtarkov

// What a grid needs to know at one point w: the fit to the labels seen, how fine the grid must be
// there, and the prior whose mixture imitates the normalized maximum likelihood.
#pragma once

#include <span>

#include "data/design.hpp"
#include "loss/lane_model.hpp"

namespace shtarkov {

// The density, apart from the penalty, is exp(log_jeffreys + correction).
struct PriorDensity {
  double log_jeffreys, correction;
};

// Vectorized over rows. The columns must have unit mean square.
template <int D>
class Surveyor {
  using V = Pack<double>;

 public:
  // The grid is to serve until `until` labels have been seen.
  Surveyor(const Design& design, std::span<const double> labels, Index until)
      : metric_(design.weights.metric),
        blocks_((design.size + lanes<V> - 1) / lanes<V>),
        terms_(blocks_.size()),
        seen_blocks_((Index(labels.size()) + lanes<V> - 1) / lanes<V>) {
    for (Index t = 0; t < design.size; ++t) {
      Block& block = blocks_[t / lanes<V>];
      const int lane = int(t % lanes<V>);
      for (int j = 0; j < D; ++j) {
        block.x[j][lane] = design.row(t)[j];
        block.square[lane] += design.row(t)[j] * design.row(t)[j];
      }
      const double for_prior = prior_rows * (1 + block.square[lane]) / double(design.size);
      block.resolved[lane] = std::min((t < until) + for_prior, 1.0);
      if (t < Index(labels.size())) {
        block.seen[lane] = 1;
        block.label[lane] = labels[t];
      }
    }
  }

  // The penalized log-likelihood of the labels seen. It is concave in w.
  double height(const double* w) const {
    V loss{}, product = broadcast<V>(1);
    for (Index b = 0; b < seen_blocks_; ++b) {
      const Block& block = blocks_[b];
      const V z = block.predictor(w);
      const RowTerms<V> terms(z, block.label);
      loss += block.seen * terms.excess * z;
      product *= 1 + block.seen * terms.tail;
      if (b % 512 == 511) loss += log(std::exchange(product, broadcast<V>(1)));
    }
    double penalty = 0;
    for (int j = 0; j < D; ++j) penalty += metric_[j] * w[j] * w[j] / 2;
    return -sum(loss + log(product)) - penalty;
  }

  // The metric in which the grid takes equal steps: the Hessian H(w), with the curvature q(z) of
  // each row replaced by 16 / (8 + z^2)^2. That agrees near z = 0, and its slow tail gives warning
  // of a row's boundary. A barrier keeps each step below the distance to the nearest boundary: it
  // is the sum of x x' / (8 + z^2), with each term scaled by its size over the 2-norm of all sizes.
  // Another keeps the step below |w|.
  Factor<double, D> resolution(const double* w) const {
    V curvature[packed(D)] = {}, barrier[packed(D)] = {}, sizes{};
    for (const Block& block : blocks_) {
      const V z = block.predictor(w);
      const V spread = 8 + z * z;
      const V weight = block.resolved / (spread * spread);
      block.add_outer(weight, curvature);
      block.add_outer(weight * block.square, barrier);
      sizes += weight * block.square * block.square;
    }
    const double scale = row_barrier / std::sqrt(sum(sizes) + 1e-200);
    for (Index k = 0; k < packed(D); ++k) curvature[k] = 16 * curvature[k] + scale * barrier[k];
    double norm = 8;
    for (int j = 0; j < D; ++j) norm += w[j] * w[j];
    return factored(curvature, norm_barrier / norm);
  }

  // Jeffreys' prior is sqrt(det(H / 2 pi)). By Laplace's method, its mixture gives a labeling the
  // probability exp(F) (1 - c + ...) / S, where in coordinates that make H = I
  //   c = |third derivative|^2 / 6 - trace(trace(fourth derivative)) / 8.
  // The series fails where few rows are near the boundary, so c is squashed into (-1, 1).
  PriorDensity prior(const double* w) {
    V sums[packed(D)] = {};
    for (std::size_t b = 0; b < blocks_.size(); ++b) {
      const V z = blocks_[b].predictor(w);
      const RowTerms<V> terms(z, V{});
      terms_[b] = {terms.curvature, terms.slope};
      blocks_[b].add_outer(terms.curvature, sums);
    }
    const auto hessian = factored(sums, 0);
    double inverse_determinant = 1;
    for (int j = 0; j < D; ++j) {
      inverse_determinant *= 2 * std::numbers::pi * hessian.entries[packed(j, j)];
    }
    const double c = laplace_error(hessian);
    return {-std::log(inverse_determinant) / 2, c / (1 + std::abs(c))};
  }

 private:
  // The prior varies about as fast as the likelihood of this many rows, and faster round a row of
  // high leverage.
  static constexpr double prior_rows = 12;
  static constexpr double row_barrier = 8;
  static constexpr double norm_barrier = 8;

  struct Block {
    V x[D], square, label, seen, resolved;

    SHTARKOV_INLINE V predictor(const double* w) const {
      V z = x[0] * w[0];
      for (int j = 1; j < D; ++j) z += x[j] * w[j];
      return z;
    }
    SHTARKOV_INLINE void add_outer(V weight, V* sums) const {
      for (int i = 0; i < D; ++i) {
        for (int j = 0; j <= i; ++j) sums[packed(i, j)] += (weight * x[i]) * x[j];
      }
    }
  };
  struct Terms {
    V curvature, probability;
  };

  Factor<double, D> factored(const V* sums, double ridge) const {
    Factor<double, D> factor(D);
    for (Index k = 0; k < packed(D); ++k) factor.entries[k] = sum(sums[k]);
    for (int j = 0; j < D; ++j) factor.entries[packed(j, j)] += metric_[j] + ridge;
    factor.decompose();
    return factor;
  }

  double laplace_error(const Factor<double, D>& hessian) const {
    double roots[D];
    for (int j = 0; j < D; ++j) roots[j] = std::sqrt(hessian.entries[packed(j, j)]);
    V third[packed(D)][D] = {}, fourth{};
    for (std::size_t b = 0; b < blocks_.size(); ++b) {
      V reduced[D], white[D], leverage{};
      for (int i = 0; i < D; ++i) {
        reduced[i] = blocks_[b].x[i];
        for (int j = 0; j < i; ++j) reduced[i] -= hessian.entries[packed(i, j)] * reduced[j];
        white[i] = reduced[i] * roots[i];
        leverage += white[i] * white[i];
      }
      const auto [q, p] = terms_[b];
      fourth += q * (1 - 6 * q) * leverage * leverage;
      const V skew = q * (1 - 2 * p);
      for_each_triple([&](int i, int j, int k) {
        third[packed(i, j)][k] += ((skew * white[i]) * white[j]) * white[k];
      });
    }
    double square = 0;
    for_each_triple([&](int i, int j, int k) {
      const double entry = sum(third[packed(i, j)][k]);
      square += (i == k ? 1 : i == j || j == k ? 3 : 6) * entry * entry;
    });
    return square / 6 - sum(fourth) / 8;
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
  std::vector<Block> blocks_;
  std::vector<Terms> terms_;
  Index seen_blocks_;
};

}  // namespace shtarkov

// What a grid needs to know at one point w: the fit to the labels seen, how fine the grid must be
// there, and the prior whose mixture imitates the normalized maximum likelihood.
#pragma once

#include <span>

#include "data/design.hpp"
#include "linalg/small.hpp"
#include "loss/lane_model.hpp"

namespace shtarkov {

using namespace small;

// The density, apart from the penalty, is exp(log_jeffreys + correction).
struct PriorDensity {
  double log_jeffreys, correction;
};

// Vectorized over rows. The columns must have unit mean square.
template <int D>
class LocalGeometry {
  using V = Pack<double>;

 public:
  // The grid is to serve until `until` labels have been seen.
  LocalGeometry(const Design& design, std::span<const double> labels, Index until)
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
  double log_fit(const Vector<D>& w) const {
    V loss{}, product = broadcast<V>(1);
    for (Index b = 0; b < seen_blocks_; ++b) {
      const Block& block = blocks_[b];
      const V z = dot<D>(block.x, w);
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
  Factor<double, D> resolution(const Vector<D>& w) const {
    Symmetric<D, V> curvature{}, barrier{};
    V sizes{};
    for (const Block& block : blocks_) {
      const V z = dot<D>(block.x, w);
      const V spread = 8 + z * z;
      const V weight = block.resolved / (spread * spread);
      add_outer<D>(curvature, weight, block.x);
      add_outer<D>(barrier, weight * block.square, block.x);
      sizes += weight * block.square * block.square;
    }
    const double scale = row_barrier / std::sqrt(sum(sizes) + 1e-200);
    const Symmetric<D> from_rows = combine(16, sum_lanes(curvature), scale, sum_lanes(barrier));
    Factor<double, D> factor(D);
    std::ranges::copy(penalized(from_rows, norm_barrier / (8 + squared_norm(w))),
                      factor.entries.begin());
    factor.decompose();
    return factor;
  }

  // Jeffreys' prior is sqrt(det(H / 2 pi)). By Laplace's method, its mixture gives a labeling the
  // probability exp(F) (1 - c + ...) / S, where in coordinates that make H = I
  //   c = |third derivative|^2 / 6 - trace(trace(fourth derivative)) / 8.
  // The series fails where few rows are near the boundary, so c is squashed into (-1, 1).
  PriorDensity prior(const Vector<D>& w) {
    Symmetric<D, V> sums{};
    for (std::size_t b = 0; b < blocks_.size(); ++b) {
      const V z = dot<D>(blocks_[b].x, w);
      const RowTerms<V> terms(z, V{});
      terms_[b] = {terms.curvature, terms.slope};
      add_outer<D>(sums, terms.curvature, blocks_[b].x);
    }
    const Whitening<D> whiten(penalized(sum_lanes(sums), 0));
    const double c = laplace_error(whiten);
    return {-std::log(std::pow(2 * std::numbers::pi, D / 2.0) * whiten.determinant),
            c / (1 + std::abs(c))};
  }

 private:
  // The prior varies about as fast as the likelihood of this many rows, and faster round a row of
  // high leverage.
  static constexpr double prior_rows = 12;
  static constexpr double row_barrier = 8;
  static constexpr double norm_barrier = 8;

  struct Block {
    Vector<D, V> x;
    V square, label, seen, resolved;
  };
  struct Terms {
    V curvature, probability;
  };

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

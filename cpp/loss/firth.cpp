#include "loss/firth.hpp"

#include "loss/lane_model.hpp"

namespace shtarkov {
namespace {

// Past this relative rounding error of its factor, the information counts as singular.
constexpr double most_uncertainty = 1e-4;

// A symmetric tensor keeps its entries (a, b <= a, c <= b), in that order.
constexpr Index tensor_index(Index a, Index b = 0, Index c = 0) {
  return a * (a + 1) * (a + 2) / 6 + packed(b, c);
}

}  // namespace

FirthLoss::FirthLoss(const WhitenedRows& rows, bool penalized)
    : penalty_hessian{Vector(packed(rows.dimension())), Vector(packed(rows.dimension()))},
      rows_(rows),
      penalized_(penalized),
      d_(rows.dimension()),
      information_(packed(d_)),
      factor_(d_),
      margins_(rows.blocks() * Block::most_packs),
      slopes_(margins_.size()),
      curvatures_(margins_.size()),
      skews_(margins_.size()),
      variances_(margins_.size()),
      scratch_(penalized ? Block::room(d_) : 0) {}

double FirthLoss::shift() const { return penalized_ ? rows_.log_determinant_bound() / 2 : 0; }

double FirthLoss::largest_variance() const {
  P largest{};
  for (const P& variances : variances_) largest = max(largest, variances);
  return max_lane(largest);
}

double FirthLoss::evaluate(const double* w, double* gradient, double* hessian) {
  double value = sum_likelihood(w) + shift();
  if (hessian) std::ranges::copy(information_, hessian);
  if (penalized_) {
    std::ranges::copy(information_, factor_.entries.begin());
    factor_.decompose();
    if (!(factor_.uncertainty < most_uncertainty)) {
      std::fill_n(gradient, d_, std::numeric_limits<double>::quiet_NaN());
      return undefined;
    }
    for (int j = 0; j < d_; ++j) value += std::log(factor_.entries[packed(j, j)]) / 2;
  }
  const bool renew = penalized_ && hessian && penalty_hessian.age++ >= lifetime();
  Vector third(renew ? tensor_index(d_) : 0);
  if (renew) std::ranges::fill(penalty_hessian.whole, 0);
  std::fill_n(gradient, d_, 0);
  for (Index b = 0; b < rows_.blocks(); ++b) {
    throw_if_stopped();
    const Block block = rows_.block(b);
    const Index first = b * Block::most_packs;
    if (penalized_) {
      Block solved = block;
      solved.entries = scratch_.data();
      block.solve(factor_, solved, &variances_[first]);
      for (Index k = first; k < first + block.packs; ++k) {
        slopes_[k] -= 0.5 * variances_[k] * curvatures_[k] * skews_[k];
      }
      if (renew) add_third_derivatives(b, solved, third);
    }
    block.add_rows(&slopes_[first], gradient);
  }
  if (renew) finish_penalty_hessian(third);
  if (penalized_ && hessian) add_multiple(1, penalty_hessian.whole.data(), hessian, packed(d_));
  return value;
}

// Rows are signed, so every label is 1.
double FirthLoss::sum_likelihood(const double* w) {
  std::ranges::fill(information_, 0);
  double total = 0;
  for (Index b = 0; b < rows_.blocks(); ++b) {
    throw_if_stopped();
    const Block block = rows_.block(b);
    const Index first = b * Block::most_packs;
    const P* counts = block.counts();
    block.predict(w, &margins_[first]);
    // Rows that count once share one logarithm: product = prod (1 + tail) - 1.
    P loss{}, product{};
    for (int k = 0; k < block.packs; ++k) {
      const P margin = margins_[first + k];
      const RowTerms<P> terms(margin, broadcast<P>(1));
      loss += counts[k] * terms.excess * margin;
      if (rows_.has_counts()) {
        loss += counts[k] * log1p(terms.tail);
      } else {
        product = product * (1 + terms.tail) + terms.tail;
      }
      slopes_[first + k] = counts[k] * terms.slope;
      curvatures_[first + k] = counts[k] * terms.curvature;
      skews_[first + k] = -1 - 2 * terms.slope;
    }
    total += sum_by_halves(loss + log1p(product));
    block.add_gram(&curvatures_[first], d_, information_.data());
  }
  return total;
}

// third_abc += sum_t n q (1 - 2 p) u_a u_b u_c for the solved rows u, which is dI_ab / dw_c in
// their coordinates. Also adds the block's part of the penalty's Hessian without K.
void FirthLoss::add_third_derivatives(Index b, const Block& solved, Vector& third) {
  const Index first = b * Block::most_packs;
  P factors[Block::most_packs];
  for (int a = 0; a < d_; ++a) {
    throw_if_stopped();
    for (int k = 0; k < solved.packs; ++k) {
      factors[k] = curvatures_[first + k] * skews_[first + k] * solved.column(a)[k];
    }
    solved.add_gram(factors, a + 1, &third[tensor_index(a)]);
  }
  for (int k = 0; k < solved.packs; ++k) {
    const P skew = skews_[first + k];  // 1 - 6 q = (3 skew^2 - 1) / 2
    factors[k] = variances_[first + k] * curvatures_[first + k] * (0.25 - 0.75 * skew * skew);
  }
  rows_.block(b).add_gram(factors, d_, penalty_hessian.whole.data());
}

// In the solved coordinates I is diagonal, so K is a Gram matrix with a row for each pair (a, b).
void FirthLoss::finish_penalty_hessian(const Vector& third) {
  const auto& L = factor_.entries;
  Vector gram(packed(d_));
  P factors[Block::most_packs] = {};
  Index filled = 0;
  for (Index a = 0; a < d_; ++a) {
    for (Index b = 0; b <= a; ++b) {
      const Index k = filled / lanes<P>, lane = filled % lanes<P>;
      factors[k][lane] = L[packed(a, a)] * L[packed(b, b)] * (a == b ? 0.5 : 1);
      for (Index c = 0; c < d_; ++c) {
        const Index at = c <= b   ? tensor_index(a, b, c)
                         : c <= a ? tensor_index(a, c, b)
                                  : tensor_index(c, a, b);
        scratch_[c * Block::pitch + k][lane] = third[at];
      }
      if (++filled == Block::most_rows || b == d_ - 1) {
        throw_if_stopped();
        Block(scratch_.data(), d_, filled).add_gram(factors, d_, gram.data());
        std::ranges::fill(factors, P{});
        filled = 0;
      }
    }
  }
  // K / 2 = L gram L'
  Vector row(d_);
  for (Index i = 0; i < d_; ++i) {
    row.assign(&L[packed(i)], &L[packed(i, i)]);
    row.push_back(1);
    const Vector product = symmetric_product(gram.data(), row);
    for (Index j = 0; j <= i; ++j) {
      const double entry = dot(&L[packed(j)], product.data(), j) + product[j];
      penalty_hessian.half_trace[packed(i, j)] = entry;
      penalty_hessian.whole[packed(i, j)] += entry;
    }
  }
  penalty_hessian.age = 0;
}

}  // namespace shtarkov

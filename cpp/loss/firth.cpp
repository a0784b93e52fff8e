#include "loss/firth.hpp"

#include "loss/firth_trace.hpp"
#include "loss/lane_model.hpp"

namespace shtarkov {
namespace {

// Past this relative rounding error of its factor, the information counts as singular.
constexpr double most_uncertainty = 1e-4;

// A row adds about h a / 2 of the information to K / 2, and all those of variance under some a add
// under a / 2. The rows that are not influential share the first of these between them.
constexpr double negligible_share = 1e-2, certain_variance = 0.2;
// Past this h a, as of a code for a missing value, the rounding of a row's part would swamp all the
// rest. Such a row is left out: it is either held, or far from any minimum.
constexpr double largest_share = 1e9;

}  // namespace

FirthLoss::FirthLoss(const WhitenedRows& rows, bool penalized)
    : penalty_hessian{Vector(packed(rows.dimension())), Vector(packed(rows.dimension()))},
      rows_(rows),
      penalized_(penalized),
      d_(rows.dimension()),
      information_(packed(d_)),
      factor_(d_),
      slopes_(rows.blocks() * Block::most_packs),
      skews_(slopes_.size()),
      scratch_(penalized ? Block::room(d_) : 0) {
  at_ = {slopes_, slopes_, slopes_};
}

double FirthLoss::shift() const { return penalized_ ? rows_.log_determinant_bound() / 2 : 0; }

double FirthLoss::largest_variance() const {
  P largest{};
  for (const P& variances : at_.variances) largest = max(largest, variances);
  return max_lane(largest);
}

double FirthLoss::condition() const {
  double largest = 0, inverse = 0;
  for (int j = 0; j < d_; ++j) {
    largest = std::max(largest, information_[packed(j, j)]);
    inverse = std::max(inverse, factor_.entries[packed(j, j)]);
  }
  return largest * inverse;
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
  std::fill_n(gradient, d_, 0);
  for (Index b = 0; b < rows_.blocks(); ++b) {
    throw_if_stopped();
    const Block block = rows_.block(b);
    const Index first = b * Block::most_packs;
    if (penalized_) {
      Block solved = block;
      solved.entries = scratch_.data();
      block.solve(factor_, solved, &at_.variances[first]);
      for (Index k = first; k < first + block.packs; ++k) {
        slopes_[k] -= 0.5 * at_.variances[k] * at_.curvatures[k] * skews_[k];
      }
    }
    block.add_rows(&slopes_[first], gradient);
  }
  if (penalized_ && hessian && penalty_hessian.age++ >= lifetime())
    renew_penalty_hessian(Rows::all);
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
    block.predict(w, &at_.margins[first]);
    // Rows that count once share one logarithm: product = prod (1 + tail) - 1.
    P loss{}, product{};
    for (int k = 0; k < block.packs; ++k) {
      const P margin = at_.margins[first + k];
      const RowTerms<P> terms(margin, broadcast<P>(1));
      loss += counts[k] * terms.excess * margin;
      if (rows_.has_counts()) {
        loss += counts[k] * log1p(terms.tail);
      } else {
        product = product * (1 + terms.tail) + terms.tail;
      }
      slopes_[first + k] = counts[k] * terms.slope;
      at_.curvatures[first + k] = counts[k] * terms.curvature;
      skews_[first + k] = -1 - 2 * terms.slope;
    }
    total += sum_by_halves(loss + log1p(product));
    block.add_gram(&at_.curvatures[first], d_, information_.data());
  }
  return total;
}

void FirthLoss::renew_penalty_hessian(Rows summed) {
  const double least_variance = summed == Rows::uncertain ? certain_variance : 0;
  const double least_share = summed == Rows::all ? 0 : negligible_share / double(rows_.size());
  std::vector<SkewedRow> chosen;
  for (Index k = 0; k * lanes<P> < rows_.size(); ++k) {
    const P a = at_.variances[k], weights = at_.curvatures[k] * skews_[k];
    const P share = at_.curvatures[k] * a * max(a, broadcast<P>(1));
    const auto matters = (a >= least_variance) & (share >= least_share) & (share < largest_share);
    if (!any(matters)) continue;
    for (Index t = k * lanes<P>; t < std::min(rows_.size(), (k + 1) * lanes<P>); ++t) {
      if (matters[t % lanes<P>]) chosen.push_back({t, weights[t % lanes<P>]});
    }
  }
  penalty_hessian.whole = penalty_hessian.half_trace =
      half_trace(rows_, chosen, factor_, scratch_.data());
  penalty_hessian.age = 0;
  P factors[Block::most_packs];
  for (Index b = 0; b < rows_.blocks(); ++b) {
    const Block block = rows_.block(b);
    for (Index k = 0, place = b * Block::most_packs; k < block.packs; ++k, ++place) {
      const P skew = skews_[place];  // 1 - 6 q = (3 skew^2 - 1) / 2
      const P a = at_.variances[place], h = a * at_.curvatures[place];
      factors[k] = select(h * a < largest_share, h * (0.25 - 0.75 * skew * skew), P{});
    }
    block.add_gram(factors, d_, penalty_hessian.whole.data());
  }
}

}  // namespace shtarkov

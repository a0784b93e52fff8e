#include "methods/sample/lane_fit.hpp"

namespace shtarkov::sampling {
namespace {

constexpr int most_descents = 8, most_trials = 8;
// The quadratic model along a line serves if no predictor moves by more than this.
constexpr float trusted_move = 0.8f;
// A line search ends where the slope has fallen to this share.
constexpr float flat_share = 0.4f;
// The dual point is feasible while no predictor moves outwards by 1.
constexpr float most_outward = 0.8f;
// A row this far on its own side loses, and bends the loss by, less than rounding.
constexpr float far_predictor = 30;
// A factor that is off by more than this share certifies nothing.
constexpr float most_uncertainty = 0.3f;
constexpr float few_roundings = 3e-7f;
// Lagrange's multiplier takes so many steps for each Hessian, each of at most this factor.
constexpr int multiplier_steps = 3;
constexpr float multiplier_factor = 3;

}  // namespace

LaneFit::LaneFit(const LaneRows& rows)
    : ones(rows.size),
      w(rows.dimension),
      z(rows.size),
      spare(rows.size),
      factor(rows.dimension),
      rows_(rows),
      d_(rows.dimension),
      count_norm_(std::sqrt(
          std::inner_product(rows.counts.begin(), rows.counts.end(), rows.counts.begin(), 0.0f))),
      curvatures_(rows.size),
      origins_(rows.size / LaneRows::block + 1),
      hessian_(packed(d_)),
      scaled_metric_(d_),
      gradient_(d_),
      downhill_(d_),
      scaled_(d_),
      last_downhill_(d_),
      direction_(d_) {}

double LaneFit::origin(int lane) const {
  double total = 0;
  for (const F& part : origins_) total += part[lane];
  return total;
}

// Each row's loss is rounded, and so is its predictor, which counts as far as the row has a slope.
F LaneFit::rounding() const {
  return few_roundings * (count_norm_ + sqrt(inner(w.data(), w.data(), d_) * trace_));
}

void LaneFit::begin(MaskOf<F> wanted) {
  wanted_ = wanted, has_hessian_ = false;
  for (Lanes* zeroed : {&w, &z, &spare}) std::ranges::fill(*zeroed, F{});
  differentiate(F{});
}

// Moves the predictors by `length` times `spare`, and finds the loss's derivatives there.
void LaneFit::differentiate(F length) {
  std::ranges::fill(gradient_, F{});
  F trace{};
  rows_.each_block([&](Index first, int count) {
    F slopes[LaneRows::block];
    for (Index t = first; t < first + count; ++t) {
      const RowTerms<F> terms(z[t] += length * spare[t], ones[t], rows_.counts[t]);
      slopes[t - first] = terms.slope;
      curvatures_[t] = terms.curvature;
      trace += rows_.squares[t] * terms.curvature;
    }
    rows_.add_gradient(first, count, slopes, gradient_.data());
  });
  trace_ = trace;
  operations += double(rows_.size) * (d_ + 20);
}

void LaneFit::form_hessian() {
  std::ranges::fill(hessian_, F{});
  loss_ = F{};
  rows_.each_block([&](Index first, int count) {
    F& origin = origins_[first / LaneRows::block];
    const F own = rows_.loss(first, count, &z[first], ones.data());
    if (!has_hessian_) origin = own;
    loss_ += own - origin;
    rows_.add_hessian(first, count, &curvatures_[first], hessian_.data());
  });
  has_hessian_ = true;
  operations += double(rows_.size) * (0.7 * d_ * (d_ + 3) + 20);
}

// Sets scaled_ to downhill_ times the inverse of the last factor or, before any, of the mean
// curvature: the columns are orthonormal. Returns the product of the two.
F LaneFit::precondition(const Diagonal& penalty) {
  for (int j = 0; j < d_; ++j) scaled_[j] = downhill_[j] = -gradient_[j] - penalty[j] * w[j];
  if (has_hessian_) return factor.solve(scaled_.data());
  for (int j = 0; j < d_; ++j) scaled_[j] /= trace_ / float(d_) + penalty[j];
  return inner(scaled_.data(), downhill_.data(), d_);
}

// The derivatives of the loss along `spare`.
LaneFit::Line LaneFit::line_at(F length) {
  Line line{};
  for (Index t = 0; t < rows_.size; ++t) {
    const RowTerms<F> terms(z[t] + length * spare[t], ones[t], rows_.counts[t]);
    line.slope += terms.slope * spare[t];
    line.curvature += terms.curvature * spare[t] * spare[t];
  }
  operations += double(rows_.size) * 20;
  return line;
}

// How far to go along direction_, by Newton's method within a bracket.
F LaneFit::search(const Diagonal& penalty, F slope) {
  const F pull = inner(penalty, w.data(), direction_.data());
  const F stiffness = inner(penalty, direction_.data(), direction_.data()) + negligible<F>;
  F curvature = stiffness, longest{};
  rows_.each_block([&](Index first, int count) {
    rows_.predict(first, count, direction_.data(), &spare[first]);
    for (Index t = first; t < first + count; ++t) {
      curvature += curvatures_[t] * spare[t] * spare[t];
      longest = max(longest, abs(spare[t]));
    }
  });
  operations += double(rows_.size) * (d_ + 4);
  F length = select(wanted_ & (slope < 0), -slope / curvature, F{});
  F low{}, high = broadcast<F>(INFINITY);
  auto open = length * longest > trusted_move;
  for (int trial = 0; trial < most_trials && any(open); ++trial) {
    const Line line = line_at(length);
    const F here = line.slope + pull + length * stiffness;
    low = select(here < 0, length, low), high = select(here < 0, high, length);
    const F next = min(length - here / (line.curvature + stiffness), 4 * length);
    length = select(open, select((next >= low) & (next <= high), next, (low + high) / 2), length);
    open = open & (abs(here) > -flat_share * slope);
  }
  return select(open, low, length);
}

// Polak and Ribiere's method. It takes no more steps than would pay for about two Hessians.
void LaneFit::descend(const Diagonal& penalty, float gap) {
  const int most_steps = 3 + d_ / 2;
  F last_square{};
  for (int step = 0; step < most_steps; ++step) {
    const F square = precondition(penalty);
    if (step > 0 && !any(wanted_ & (square > 2 * gap))) break;
    F carry{};
    if (step > 0) {
      carry = (square - inner(scaled_.data(), last_downhill_.data(), d_)) /
              (last_square + negligible<F>);
      const F gain = carry * inner(direction_.data(), downhill_.data(), d_);
      carry = select((carry > 0) & (gain > -square / 2), carry, F{});
    }
    for (int j = 0; j < d_; ++j)
      direction_[j] = scaled_[j] + select(carry > 0, carry * direction_[j], F{});
    const F length = search(penalty, -inner(direction_.data(), downhill_.data(), d_));
    for (int j = 0; j < d_; ++j) w[j] += length * direction_[j];
    differentiate(length);
    last_square = square, last_downhill_ = downhill_;
  }
  form_hessian();
}

F LaneFit::newton_step(const Diagonal& penalty, Lanes& step) {
  std::ranges::copy(hessian_, factor.entries.begin());
  for (int j = 0; j < d_; ++j) factor.entries[packed(j, j)] += penalty[j];
  factor.decompose();
  operations += 0.3 * d_ * d_ * (d_ + 10);
  const F square = precondition(penalty);
  step = scaled_;
  return square / 2;
}

LaneFit::Minimum LaneFit::certify(const Diagonal& penalty) {
  const F decrease = newton_step(penalty, direction_);
  F longest{}, outward{};
  rows_.each_block([&](Index first, int count) {
    F moves[LaneRows::block];
    rows_.predict(first, count, direction_.data(), moves);
    for (int t = 0; t < count; ++t) {
      longest = max(longest, abs(moves[t]));
      // Inwards, the bound is on the move times the smaller of p and 1 - p.
      const F at = z[first + t], move = flip_sign(moves[t], at);
      const F share = max(move, -move * curvatures_[first + t] * (2 / rows_.counts[first + t]));
      outward = max(outward, select(abs(at) < far_predictor, share, F{}));
    }
  });
  operations += double(rows_.size) * (d_ + 8);
  const auto holds = (outward <= most_outward) & (factor.uncertainty < most_uncertainty);
  const F error = decrease * (min(longest, broadcast<F>(1)) + factor.uncertainty);
  return {loss_ + inner(penalty, w.data(), w.data()) / 2 - decrease,
          select(holds, error, broadcast<F>(INFINITY))};
}

LaneFit::Minimum LaneFit::minimize(const Diagonal& penalty, float tolerance, F enough) {
  for (int descent = 0;; ++descent) {
    Minimum minimum = certify(penalty);
    const F objective = loss_ + inner(penalty, w.data(), w.data()) / 2;
    minimum.value = select(objective < enough, objective, minimum.value);
    wanted_ &= ~(objective < enough);
    if (!any(wanted_ & ~(minimum.error <= tolerance)) || descent == most_descents) return minimum;
    descend(penalty, std::ldexp(tolerance, -2 * descent - 1));
  }
}

// The bounds, and the steps of the multiplier, are those of `LabelingFit::constrained`.
LaneFit::Minimum LaneFit::minimize_in_ball(const Diagonal& metric, float tolerance, F& multiplier) {
  const F least = broadcast<F>(tolerance / 2);
  F lower = broadcast<F>(-1e30), upper = broadcast<F>(1e30);
  const auto scaled = [&]() -> const Diagonal& {
    for (int j = 0; j < d_; ++j) scaled_metric_[j] = multiplier * metric[j];
    return scaled_metric_;
  };
  // Moves direction_ from the step to its end, and returns the squared norm there.
  const auto reach = [&] {
    for (int j = 0; j < d_; ++j) direction_[j] += w[j];
    return inner(metric, direction_.data(), direction_.data()) + negligible<F>;
  };
  for (int descent = 0;; ++descent) {
    for (int step = 0; step < multiplier_steps; ++step) {
      newton_step(scaled(), direction_);
      const F square = reach();
      for (int j = 0; j < d_; ++j) direction_[j] *= metric[j];
      const F rate = factor.solve(direction_.data()) / square + negligible<F>;
      const F next = min(multiplier + (sqrt(square) - 1) / rate, multiplier * multiplier_factor);
      multiplier = max(next, max(multiplier / multiplier_factor, least));
    }
    const Minimum minimum = certify(scaled());
    lower = max(minimum.value - minimum.error - multiplier / 2, lower);
    const F square = reach();
    const F shrink = select((square > 1) | (multiplier > 4 * least), 1 / sqrt(square), 1 + F{});
    for (int j = 0; j < d_; ++j) direction_[j] *= select(metric[j] > 0, shrink, 1 + F{});
    F reached{};
    rows_.each_block([&](Index first, int count) {
      F predictors[LaneRows::block];
      rows_.predict(first, count, direction_.data(), predictors);
      reached += loss(first, count, predictors);
    });
    operations += double(rows_.size) * (d_ + 20);
    upper = min(reached, upper);
    const F error = abs(upper - lower) / 2;
    if (!any(wanted_ & ~(error <= tolerance)) || descent == most_descents)
      return {(lower + upper) / 2, error};
    descend(scaled_metric_, std::ldexp(tolerance, -descent - 1));
  }
}

}  // namespace shtarkov::sampling

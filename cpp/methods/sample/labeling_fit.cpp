#include "methods/sample/labeling_fit.hpp"

namespace shtarkov::sampling {
namespace {

// A fit gives up after so many steps, or failed certificates. A line search has so many trials.
constexpr int most_steps = 60, most_stalls = 3, most_trials = 50;
// Bisection guards a line search against tangents that rounding has spoiled.
constexpr int bisect_every = 5;
// The rows that are left out lose at most this share of the tolerance between them.
constexpr double negligible_share = 0.02;
// A row that loses little can still hold a step back, if it is far larger than the others. It is a
// wall, and stays in the fit, once its slope is this share of the promised decrease.
constexpr double wall_share = 0.1;
// A step that promises less than this share of the tolerance is followed by a certificate.
constexpr double stalled_share = 0.1;
// The dual point is feasible up to 1, which is just where a row on its way to infinity stands.
constexpr double most_outward = 0.8;
// The last step is taken only if it moves no predictor by more than this.
constexpr double longest_last_step = 5;
// A line search ends where the slope is between these multiples of its size at the start. Newton's
// step on an exponential tail leaves 1/e of the slope, so such a step is doubled.
constexpr double steepest_fall = -0.2, steepest_rise = 0.5;
// Lagrange's multiplier changes by at most this factor in a step, and only this near the minimum.
constexpr double multiplier_factor = 8, multiplier_decrease = 0.5;

}  // namespace

LabelingFit::LabelingFit(const Labels& labels, Gram& gram, double resolution)
    : w(gram.columns.dimension),
      hessian(gram.columns.dimension),
      gains(gram.columns.size),
      labels_(labels),
      gram_(gram),
      columns_(gram.columns),
      resolution_(resolution),
      z_(columns_.size),
      z_step_(z_),
      probabilities_(z_),
      residuals_(z_),
      cuts_(z_),
      gradient_(w),
      step_(w),
      work_(w),
      offset_(w),
      offset_step_(w) {
  std::ranges::fill(gains, broadcast<V>(1));
}

void LabelingFit::begin(const Gaussian& penalty, double scale, double tolerance) {
  penalty_ = &penalty, scale_ = scale, tolerance_ = tolerance;
  V counts{};
  for (const V& count : labels_.counts) counts += count;
  negligible_ = negligible_share * tolerance / quick_sum(counts);
  std::ranges::fill(cuts_, broadcast<V>(negligible_));
  decrease_ = INFINITY, stalls_ = 0;
  columns_.multiply(w, z_);
  work_ = w;
  add_multiple(work_, -1, penalty.centre);
  penalty.precision.root.multiply(work_, offset_);
  z_step_.zero();
  offset_step_.zero();
  evaluate(0);
}

// The objective at w + length * step. Leaves the loss and its derivatives in the predictors. A
// positive `cut` replaces those of the rows.
LabelingFit::Along LabelingFit::evaluate(double length, double cut) {
  V losses{}, slopes{}, left_out{};
  for (std::size_t k = 0; k < z_.size(); ++k) {
    const V z = gains[k] * (z_[k] + length * z_step_[k]), count = labels_.counts[k];
    const V tail = exp_in_range(max(negative_abs(z), broadcast<V>(-300)));
    const V likelier = 1 / (1 + tail), rarer = tail * likelier;
    const V wrong = select(z > 0, count - labels_.ones[k], labels_.ones[k]);
    const V residual =
        gains[k] * flip_sign(wrong - count * rarer, select(z > 0, z, broadcast<V>(-1)));
    const auto is_wall = (tail < negligible_) & (residual * z_step_[k] > wall_share * decrease_);
    cuts_[k] = select(is_wall, V{}, cuts_[k]);
    const auto far = (tail < (cut > 0 ? broadcast<V>(cut) : cuts_[k])) & (wrong == 0);
    losses += count * log1p(tail) + wrong * abs(z);
    slopes += residual * z_step_[k];
    left_out += select(far, count * tail, V{});
    probabilities_[k] = select(z > 0, likelier, rarer);
    residuals_[k] = select(far, V{}, residual);
    gram_.weights[k] = select(far, V{}, count * rarer * likelier * gains[k] * gains[k]);
  }
  loss_ = quick_sum(losses), left_out_ = quick_sum(left_out);
  work_ = offset_;
  add_multiple(work_, length, offset_step_);
  return {loss_ + scale_ * dot(work_, work_) / 2,
          quick_sum(slopes) + scale_ * dot(work_, offset_step_)};
}

// Newton's step with the factored Hessian, and what it shows about the minimum. The step leaves out
// the directions that promise less than `least_decrease`.
Minimum LabelingFit::solve_step(double least_decrease) {
  penalty_->precision.root.multiply_transposed(offset_, step_);
  rescale(step_, -scale_);
  add_multiple(step_, -1, gradient_);
  hessian.solve_transposed(step_);
  for (V& part : step_) part = select(part * part < 2 * least_decrease, V{}, part);
  decrease_ = dot(step_, step_) / 2;
  hessian.solve(step_);
  columns_.multiply(step_, z_step_);
  penalty_->precision.root.multiply(step_, offset_step_);
  V longest{}, outward{}, longest_of_all{};
  for (std::size_t k = 0; k < z_.size(); ++k) {
    const V dz = select(gram_.weights[k] > 0, gains[k] * z_step_[k], V{});
    longest = max(longest, abs(dz));
    longest_of_all = max(longest_of_all, abs(gains[k] * z_step_[k]));
    outward = max(outward, max(probabilities_[k] * dz, (probabilities_[k] - 1) * dz));
  }
  longest_ = max_lane(longest_of_all);
  const double value = objective();
  if (!(max_lane(outward) <= most_outward && decrease_ < value)) return {value, value};
  // The quadratic model is off by a share of about the longest move of a predictor.
  return {value - decrease_, decrease_ * std::min(max_lane(longest), 1.0) + left_out_};
}

bool LabelingFit::factor(double ridge) {
  return hessian.factor(gram_.upper, penalty_->precision.upper, scale_, least_curvature_ + ridge,
                        gram_.least_pivot_share());
}

// With no penalty the rows that were left out may leave the Hessian singular, and a small ridge
// keeps the step out of the null space. It could also hide a real gain at a far larger scale, so it
// certifies nothing.
Minimum LabelingFit::find_step() {
  if (factor(0)) return solve_step();
  const int last = columns_.dimension - 1;
  if (penalty_->precision.upper.at(last, last) > 0) {
    hessian.rotate_in(gram_, penalty_->precision.root, scale_, least_curvature_);
    return solve_step();
  }
  double ridge = negligible_share * tolerance_ / (1 + dot(w, w));
  while (!factor(ridge) && ridge < 1e100) ridge *= 100;
  solve_step();
  return {objective(), objective()};
}

// Finds the next step. When steps stall without a certificate, some rows are on their way to
// infinity. Leaving those out gives either the certificate, or a step to another scale.
Minimum LabelingFit::examine() {
  const auto differentiate = [&](double negligible) {
    if (negligible > 0) {
      z_step_.zero();
      evaluate(0, negligible);
    }
    columns_.multiply_transposed(residuals_, gradient_);
    gram_.compute();
    double trace = 0;
    for (int j = 0; j < columns_.dimension; ++j) trace += gram_.upper.at(j, j);
    least_curvature_ = resolution_ * resolution_ * trace;
  };
  if (!(decrease_ < stalled_share * tolerance_)) return differentiate(0), find_step();
  // Too low a cut leaves such rows in, and too high a cut adds the loss of others to the gap.
  differentiate(std::ldexp(negligible_share * tolerance_, 2 - 3 * ((stalls_++ + 1) % most_stalls)));
  if (!factor(0)) hessian.rotate_in(gram_, penalty_->precision.root, scale_, least_curvature_);
  const Minimum minimum = solve_step();
  if (minimum.error <= tolerance_) return minimum;
  solve_step(tolerance_ / 2);
  if (decrease_ > 0) return minimum;
  return differentiate(negligible_), find_step();
}

// Moves along the step, by doubling and then by narrowing a bracket. The wall of a far larger row
// is a corner, which is where the tangents at the two ends meet. The minimum lies before the
// corner, down an exponential tail, by as many e-folds as the slopes differ.
void LabelingFit::search(double decrease) {
  const double start = objective(), rounding = 1e-14 * start;
  // Once little is left to gain, only tails are: follow them to their end.
  const double fall = decrease < tolerance_ ? steepest_fall / 100 : steepest_fall;
  const bool may_be_walled = left_out_ > 0;
  double low = 0, high = INFINITY, length = 1;
  Along at_low{start, -2 * decrease}, at_high{};
  for (int trial = 0;; ++trial) {
    const Along at = evaluate(length);
    if (trial == most_trials) break;
    if (!(at.slope <= 2 * decrease * steepest_rise && at.value <= start + rounding)) {
      high = length, at_high = at;
    } else if (at.slope < 2 * decrease * fall) {
      low = length, at_low = at;
    } else {
      break;
    }
    // A step that ignored a wall may not even start downhill.
    if (trial == 1 && low == 0 && may_be_walled && evaluate(0).slope > -decrease) return;
    if (std::isinf(high)) {
      length *= 2;
    } else {
      const double back = (at_high.value - at_low.value - at_low.slope * (high - low)) /
                          (at_high.slope - at_low.slope);
      const double foot = high - back * std::log(std::max(-at_high.slope / at_low.slope, 3.0));
      length = foot > low ? foot : std::min(high - back, (low + high) / 2);
      if (!(length > low && length < high) || trial % bisect_every == bisect_every - 1)
        length = low == 0 ? high / (2 + trial * trial) : (low + high) / 2;
    }
    if (trial + 1 == most_trials) length = low;
  }
  add_multiple(w, length, step_);
  add_multiple(z_, length, z_step_);
  add_multiple(offset_, length, offset_step_);
}

Minimum LabelingFit::penalized(const Gaussian& penalty, double scale, double tolerance,
                               double enough) {
  begin(penalty, scale, tolerance);
  for (int steps = 0;; ++steps) {
    if (objective() < enough) return {objective(), 0};
    const Minimum minimum = examine();
    if (minimum.error <= tolerance) {
      if (longest_ < longest_last_step) add_multiple(w, 1, step_);
      return minimum;
    }
    if (steps == most_steps || stalls_ == most_stalls) return minimum;
    search(decrease_);
  }
}

// The loss at a point inside the ball bounds the minimum from above, and the penalized minimum less
// multiplier / 2 from below. The multiplier follows Newton's method on 1 / |w| (More and Sorensen).
Minimum LabelingFit::constrained(const Gaussian& metric, double scale, double& multiplier,
                                 double tolerance) {
  begin(metric, scale * multiplier, tolerance / 4);
  double lower = 0, upper = INFINITY;
  for (int steps = 0; steps < most_steps && stalls_ < 4 * most_stalls; ++steps) {
    const Minimum minimum = examine();
    lower = std::max(lower, minimum.value - minimum.error - multiplier / 2);
    if (scale * dot(offset_, offset_) <= 1) upper = std::min(upper, loss_);
    if (upper - lower <= 2 * tolerance) break;
    // The gap is about multiplier (1 - |w|^2) / 2, so this aims just inside the ball.
    const double aim = std::max(1 - tolerance / multiplier, 0.8);
    if (decrease_ < multiplier_decrease) {
      Vector target = offset_;
      add_multiple(target, 1, offset_step_);
      const double square = scale * dot(target, target);
      metric.precision.root.multiply_transposed(target, work_);
      hessian.solve_transposed(work_);
      const double rate = scale * scale * dot(work_, work_) / square;
      const double next = multiplier + (std::sqrt(square / aim) - 1) / rate;
      // Later changes are smaller, which ends any cycle.
      const double factor = std::pow(multiplier_factor, 1 / (1 + steps / 20.0));
      multiplier =
          next > multiplier / factor ? std::min(next, multiplier * factor) : multiplier / factor;
      multiplier = std::max(multiplier, tolerance / 4);
      scale_ = scale * multiplier;
      find_step();
    }
    search(decrease_);
  }
  upper = std::min(upper, labels_.loss(Vector(columns_.size)));
  return {(lower + upper) / 2, std::abs(upper - lower) / 2};
}

}  // namespace shtarkov::sampling

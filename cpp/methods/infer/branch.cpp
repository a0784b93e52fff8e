#include "methods/infer/branch.hpp"

#include <utility>

#include "methods/infer/leverages.hpp"

namespace shtarkov {
namespace {

// Lengths are those of move_length and leverage_distance. With half as much again, about one
// result in 15,000 on small separated tables left the branch of bench/firth_by_force.py.
constexpr double longest_step = 0.25, longest_descent = 0.04;
// A step along the tangent is kept if Newton's correction is within this share of it, and this
// length.
constexpr double correction_share = 0.45, longest_correction = 0.1;
// One this short is kept in any case: the minimum may vanish within it. Near the quantile it
// matters just where, and the step must be shorter by this factor.
constexpr double shortest_step = 0.015, finer_near_quantile = 20;
// Before a minimum vanishes, its least curvature falls about linearly. The path is a parabola
// there, so a tangent step of half the length that is left would reach the end.
constexpr double share_of_length_left = 0.4;
constexpr double same_hessian = 0.005;   // a step this short keeps the penalty's Hessian
constexpr int most_rough_descents = 40;  // after which the rough Hessian may be what holds them up
constexpr double safety = 0.8, most_growth = 2.5, least_shrinking = 0.25;  // of a stride
constexpr double damping_growth = 1.5, least_damping_share = 0.125;
constexpr double least_damping = 1e-30;  // from zero it could never grow again
constexpr double worst_condition = 1e5;  // of the information; past it the rows are whitened again
constexpr double tilt = 1e-9;  // this much gradient tips a descent off a saddle of symmetry
constexpr double value_rounding = 64 * machine_epsilon<double>;
constexpr double noise_decrease = 1e-13;  // a point that promises less needs no correction
constexpr int most_steps = 20'000;

// The factor on a stride that brings what grows in proportion to it, `found`, under its limit.
double rescaling(double found, double limit) {
  return std::clamp(safety * limit / (found + negligible<double>), least_shrinking, most_growth);
}

// The next stride after a step of `length` was kept. One that was cut short leaves it as it was.
double next_stride(double stride, double length, double scaling) {
  return std::max(scaling * length, std::min(scaling, 1.0) * stride);
}

Vector normalized(const Vector& v) {
  return plus_multiple(Vector(v.size()), 1 / (length(v) + negligible<double>), v);
}

}  // namespace

Branch::Branch(const Dataset& data, const WhitenedFit& mode, std::vector<int> coefficients)
    : data_(data),
      coefficients_(std::move(coefficients)),
      mode_(mode),
      flattest_(data.dimension()),
      factor_(data.dimension()),
      stride_(longest_step),
      descent_stride_(longest_descent) {
  use(mode, false);
  at_.w = mode.point.w, at_.value = mode.point.value, at_.rows = mode.loss.row_terms();
  at_.gradient.resize(at_.w.size());
  differentiate(at_, 0);
}

Branch::Stop Branch::follow(int side, double quantile, bool to_zero) {
  for (int steps = 0; steps < most_steps && at_.value < FirthLoss::undefined; ++steps) {
    const ProfilePoint& point = at_.profile;
    const double allowed = std::min(correction_share * stride_, longest_correction);
    if (!(at_.correction < allowed)) {
      descend();
      continue;
    }
    const bool exact = at_.decrease < profile_tolerance / 10;
    const double root = root_of(rise());
    if (rise() < -clearly_lower - at_.decrease - value_rounding * at_.value)
      return Stop::below_mode;

    double wanted = side * INFINITY;
    if (std::isfinite(quantile) && side * point.slope > 0 && root > quantile / 10) {
      const EndStep step(point, root, quantile);
      wanted = step.change;
      end_ = fit_->rows.coefficient(coefficients_[0]).scale * (at_.held + wanted);
      if (exact && step.is_last) return Stop::at_quantile;
    } else if (root > quantile) {  // the rise peaks within the shortest step
      end_ = fit_->rows.coefficient(coefficients_[0]).scale * at_.held;
      return Stop::at_quantile;
    } else if (point.curvature > 0) {
      wanted = side * quantile / std::sqrt(point.curvature);
    }
    if (to_zero && side * (at_.held + wanted) >= 0) {
      if (at_.held == 0 && exact) return Stop::at_zero;
      wanted = -at_.held;
    }
    const double longest = stride_ / length_of(point.tangent);
    if (wanted == 0) {
      descend();
    } else {
      predict(std::clamp(wanted, -longest, longest), side, quantile * quantile / 2);
    }
  }
  return Stop::failed;
}

// Tries a step along the tangent.
void Branch::predict(double change, int side, double most_rise) {
  const ProfilePoint &from = at_.profile, &to = trial_.profile;
  const Vector w = plus_multiple(from.w, change, from.tangent);
  const double length = length_of(plus_multiple(w, -1, at_.w));
  const double distance = try_point(w, at_.held + change);
  double scaling = rescaling(distance, longest_step);
  if (!(distance <= longest_step)) {
    stride_ = scaling * std::min(stride_, length);
    return;
  }
  differentiate(trial_, length);
  const double gain = from.slope * change;
  const bool may_peak_above = side * from.slope > 0 && side * to.slope < 0 &&
                              rise() + std::max(gain, to.value - from.value) > most_rise;
  const bool is_near_quantile = std::abs(rise() - most_rise) < 3 * std::abs(gain);
  const bool is_shortest =
      std::max(length, distance / 3) < shortest_step / (is_near_quantile ? finer_near_quantile : 1);
  const double allowed = std::min(correction_share * length, longest_correction);
  scaling = std::min(scaling, rescaling(trial_.correction, allowed));
  if (!is_shortest && (may_peak_above || !(trial_.correction <= allowed))) {
    stride_ = std::min(scaling, may_peak_above ? 0.5 : safety) * std::min(stride_, length);
    return;
  }
  stride_ = next_stride(stride_, length, is_shortest ? most_growth : scaling);
  if (const double lost = at_.least_curvature - trial_.least_curvature; lost > 0 && to.converged) {
    const double left = length * trial_.least_curvature / lost;
    stride_ = std::min(stride_, std::max(share_of_length_left * left, safety * shortest_step));
  }
  is_descending_ = is_shortest;
  descents_ = 0;
  accept();
}

// Tries a step with the held coefficients at rest: Newton's if it is short, or else one of descent.
void Branch::descend() {
  ++descents_;
  Vector move = plus_multiple(at_.profile.w, -1, at_.w);
  double length = at_.correction;
  if (!(length <= std::max(descent_stride_, is_descending_ ? 0 : longest_correction))) {
    is_descending_ = true;
    for (; std::isfinite(damping_); damping_ *= damping_growth) {
      if (!factor(at_, damping_)) continue;
      move = descent_step();
      if ((length = length_of(move)) <= descent_stride_) break;
    }
    damping_ *= std::max(length / (safety * descent_stride_), least_damping_share);
    damping_ = std::max(least_damping, damping_);
  }
  double distance = try_point(plus_multiple(at_.w, 1, move), at_.held);
  if (!(trial_.value < at_.value * (1 + value_rounding) + profile_tolerance)) distance = INFINITY;
  const double limit = is_descending_ ? longest_descent : longest_step;
  const double scaling = rescaling(distance, limit);
  if (!(distance <= limit)) {
    is_descending_ = true;
    descent_stride_ = scaling * length;
    return;
  }
  if (is_descending_) descent_stride_ = next_stride(descent_stride_, length, scaling);
  if (!(at_.correction <= longest_descent)) stride_ = std::max(stride_, length);
  differentiate(trial_, length);
  accept();
}

// Rosenbrock's stable step of second order for dw/dt = -I^-1 gradient, with the factor of
// M = H + damping I: -(M^-1 + (1 + sqrt 2) damping M^-1 I M^-1) gradient.
Vector Branch::descent_step() const {
  Vector first(at_.w.size());
  for (std::size_t j = 0; j < first.size(); ++j) first[j] = tilt / double(j + 1) - at_.gradient[j];
  first = forms_.projected(std::move(first));
  factor_.solve(first.data());
  Vector second = forms_.projected(symmetric_product(at_.information.data(), first));
  factor_.solve(second.data());
  return plus_multiple(std::move(first), (1 + std::numbers::sqrt2) * damping_, second);
}

// Evaluates the trial, and returns how far its leverages are from those of the last point accepted.
double Branch::try_point(Vector w, double held) {
  return evaluate(std::move(w), held, trial_) ? leverage_distance(at_.rows, trial_.rows) : INFINITY;
}

void Branch::accept() {
  const bool is_converging = trial_.held != at_.held || trial_.correction < at_.correction / 3;
  hessian_holds_ = at_.profile.converged && trial_.profile.converged && is_converging;
  std::swap(at_, trial_);
  if (at_.condition < worst_condition) return;
  auto fit = std::make_unique<WhitenedFit>(data_, true, fit_->rows.standardized(at_.w));
  use(*fit, at_.held == 0);
  own_fit_ = std::move(fit);
  hessian_holds_ = false;
  if (evaluate(own_fit_->point.w, at_.held, at_)) differentiate(at_, 0);
}

// Takes the coordinates of `fit`, whose point is that of the branch.
void Branch::use(const WhitenedFit& fit, bool at_zero) {
  const Vector& w = fit.point.w;
  fit_ = &fit;
  loss_.emplace(fit.loss);
  forms_ = HeldForms(fit.normals(coefficients_));
  const Vector part = plus_multiple(w, -1, forms_.projected(w));
  direction_ = coefficients_.size() > 1 && length(part) > 0 ? normalized(part) : forms_.first();
  at_.held = at_zero ? 0 : dot(direction_, w);
}

// False where the information is singular.
bool Branch::evaluate(Vector w, double held, Point& point) {
  point.w = plus_multiple(forms_.projected(std::move(w)), held, direction_);
  point.held = held;
  point.gradient.resize(point.w.size());
  point.value = loss_->evaluate(point.w.data(), point.gradient.data(), nullptr);
  if (!(point.value < FirthLoss::undefined)) return false;
  point.rows = loss_->row_terms();
  return true;
}

// Of the last point evaluated, which is `length` from the last one accepted.
void Branch::differentiate(Point& point, double length) {
  point.information = loss_->information();
  const auto is_convex = [&] {
    point.hessian = plus_multiple(point.information, 1, loss_->penalty_hessian.whole);
    return factor(point, 0);
  };
  using enum FirthLoss::Rows;
  bool convex = std::exchange(hessian_holds_, false) && length < same_hessian && is_convex();
  if (!convex && descents_ < most_rough_descents && fit_->rows.blocks() > 1) {
    loss_->renew_penalty_hessian(uncertain);
    convex = is_convex();
  }
  if (!convex) {
    loss_->renew_penalty_hessian(descents_ < most_rough_descents ? influential : all);
    convex = is_convex();
  }
  point.profile = {point.w, point.value, convex};
  point.condition = loss_->condition();
  point.decrease = point.correction = INFINITY;
  point.least_curvature = 0;
  if (!convex) return;

  Vector step = forms_.projected(point.gradient);
  point.decrease = factor_.solve(step.data()) / 2;
  step = forms_.projected(std::move(step));  // a far row would magnify the rounding
  point.correction =
      point.decrease < noise_decrease ? 0 : move_length(fit_->rows, point.rows, step);
  point.profile.w = plus_multiple(point.w, -1, step);
  point.profile.value -= point.decrease;
  point.profile.differentiate(forms_, direction_, point.w, point.gradient, point.hessian, factor_);
  point.least_curvature = least_curvature(point);
}

// By inverse iteration, from the last point's direction and the tangent, which leans the same way.
double Branch::least_curvature(const Point& point) {
  constexpr double tangent_share = 0.3;
  const Vector leaning = normalized(forms_.projected(point.profile.tangent));
  flattest_ =
      plus_multiple(flattest_, std::copysign(tangent_share, dot(flattest_, leaning)), leaning);
  double curvature = 0;
  for (int round = 0; round < 2; ++round) {
    Vector next = forms_.projected(symmetric_product(point.information.data(), flattest_));
    const double square = dot(next, flattest_);
    curvature = square / (factor_.solve(next.data()) + negligible<double>);
    flattest_ = normalized(next);
  }
  return curvature;
}

// Whether the damped Hessian of the free coefficients is positive definite.
bool Branch::factor(const Point& point, double damping) {
  std::ranges::copy(point.hessian, factor_.entries.begin());
  add_multiple(damping, point.information.data(), factor_.entries.data(),
               std::ssize(point.hessian));
  forms_.project(factor_.entries.data(), point.information, data_.dimension());
  return decompose_if_positive(factor_, data_.dimension());
}

double Branch::length_of(const Vector& move) const {
  return move_length(fit_->rows, at_.rows, move);
}

}  // namespace shtarkov

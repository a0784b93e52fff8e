#include "solver/ridge.hpp"

#include "linalg/factor.hpp"
#include "simd/math.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;

// More secants save few steps, and on wide sparse rows they cost more than the rows do.
constexpr int secants = 8;
constexpr int most_newton_steps = 200, most_halvings = 200;
// L-BFGS has stalled after this many steps, and one more for each weight: a few Hessians' worth.
constexpr Index stalling_steps = 50;
constexpr Index most_newton_weights = 1200;
// A fit that rounding stops short of its tolerance still counts if it is within this one.
constexpr double loosest_tolerance = 1e-7;
constexpr double armijo_share = 1e-4;
constexpr double relative_rounding = 1e-13;  // of a sum of losses
// Beyond these a weight is as good as free or zero, and within them nothing overflows.
constexpr double least_log_metric = -500, largest_log_metric = 200;

}  // namespace

Ridge::Ridge(const RidgeProblem& problem, int threads)
    : loss_(problem.rows, threads), lbfgs_(secants), w_(loss_.null_weights()) {
  log_metric_.assign(w_.size(), broadcast<V>(-INFINITY));
  squares_.assign(w_.size(), broadcast<V>(loss_.total_count()));
  metric_ = inverse_ = step_ = solution_ = trial_ = Weights(w_.size());
  const Index K = problem.rows.outputs();
  for (Index j = 0; j < problem.rows.columns; ++j) {
    std::fill_n(numbers(log_metric_) + j * K, K, problem.log_metric[j]);
    std::fill_n(numbers(squares_) + j * K, K, problem.squares[j]);
  }
  restart(w_);
}

void Ridge::restart(const Weights& w) {
  w_ = w;
  loss_value_ = loss_.evaluate(w_, loss_gradient_);
  lbfgs_.forget();
}

V Ridge::metric(std::size_t i, double log_variance) const {
  return exp_in_range(min(max(log_metric_[i] - log_variance, broadcast<V>(least_log_metric)),
                          broadcast<V>(largest_log_metric)));
}

double Ridge::add_penalty(const Weights& w, Weights& gradient) const {
  V penalty{};
  for (std::size_t i = 0; i < w.size(); ++i) {
    gradient[i] += metric_[i] * w[i];
    penalty += metric_[i] * w[i] * w[i];
  }
  return sum(penalty) / 2;
}

double Ridge::penalty() const {
  V penalty{};
  for (std::size_t i = 0; i < w_.size(); ++i) penalty += metric_[i] * solution_[i] * solution_[i];
  return sum(penalty) / 2;
}

// The preconditioner is the Hessian's diagonal, were every row to have the mean curvature. Unlike
// the true diagonal, it makes the steps the same however principal axes of equal length are turned.
void Ridge::find_lbfgs_step() {
  const double curvature = loss_.mean_curvature();
  for (std::size_t i = 0; i < w_.size(); ++i) {
    inverse_[i] = 1 / (curvature * squares_[i] + metric_[i]);
  }
  const V scale = lbfgs_.scale_of(inverse_);
  lbfgs_.solve(gradient_, step_, [&](const Weights& x, Weights& product) {
    for (std::size_t i = 0; i < x.size(); ++i) product[i] = scale * inverse_[i] * x[i];
  });
}

void Ridge::find_newton_step() {
  const int dimension = int(loss_.dimension());
  Factor<double> factor(dimension);
  loss_.hessian(w_, factor.entries.data());
  for (int j = 0; j < dimension; ++j) factor.entries[packed(j, j)] += numbers(metric_)[j];
  factor.decompose();
  step_ = gradient_;
  factor.solve(numbers(step_));
}

bool Ridge::take_step() {
  double slope = 2 * gain_;
  for (int halvings = 0; halvings < most_halvings; ++halvings) {
    for (std::size_t i = 0; i < w_.size(); ++i) trial_[i] = w_[i] - step_[i];
    const double loss = loss_.evaluate(trial_, trial_loss_gradient_);
    trial_gradient_ = trial_loss_gradient_;
    const double objective = loss + add_penalty(trial_, trial_gradient_);
    const double rise = objective - objective_;
    // Where rounding hides the gain, convexity shows it: the objective still falls at the trial,
    // or rises there less steeply than it fell at the start.
    const bool hidden = slope < relative_rounding * loss_.total_count() &&
                        sum(dot(step_, trial_gradient_.data())) > -slope;
    if (rise <= -armijo_share * slope ||
        (hidden && rise <= relative_rounding * objective_ + slope)) {
      lbfgs_.update(step_, gradient_, trial_gradient_);
      w_.swap(trial_);
      gradient_.swap(trial_gradient_);
      loss_gradient_.swap(trial_loss_gradient_);
      loss_value_ = loss;
      objective_ = objective;
      return true;
    }
    // To the least of a parabola, but by a factor of 2 to 10.
    const double least = slope / (2 * (rise + slope));
    const double shrink = least > 0.1 ? std::min(least, 0.5) : 0.1;
    for (V& entry : step_) entry *= shrink;
    slope *= shrink;
  }
  return false;
}

bool Ridge::minimize(double log_variance, double tolerance, int most_steps) {
  for (std::size_t i = 0; i < w_.size(); ++i) {
    const V next = metric(i, log_variance);
    step_[i] = next - std::exchange(metric_[i], next);
  }
  lbfgs_.add_diagonal(step_);
  gradient_ = loss_gradient_;
  objective_ = loss_value_ + add_penalty(w_, gradient_);
  const auto is_within = [&](double share) {
    return gain_ <= share * (objective_ - loss_value_ + std::min(objective_, 1.0));
  };
  double last_gain = INFINITY;
  const bool few = loss_.dimension() <= most_newton_weights;
  for (int steps = 0, newton_steps = 0; steps < most_steps && newton_steps < most_newton_steps;
       ++steps) {
    stalled_ = stalled_ || (few && steps > stalling_steps + loss_.dimension());
    stalled_ ? find_newton_step() : find_lbfgs_step();
    newton_steps += stalled_;
    gain_ = sum(dot(step_, gradient_.data())) / 2;
    for (std::size_t i = 0; i < w_.size(); ++i) solution_[i] = w_[i] - step_[i];
    if (is_within(tolerance)) return true;
    // Newton's gain falls quadratically, until it is all rounding.
    if (stalled_ && is_within(loosest_tolerance) && gain_ > last_gain / 2) return true;
    last_gain = stalled_ ? gain_ : INFINITY;
    if (take_step()) continue;
    if (stalled_ || !few) return is_within(loosest_tolerance);
    stalled_ = true;
  }
  return false;
}

double Ridge::forecast(double log_variance) const {
  V change{};
  for (std::size_t i = 0; i < w_.size(); ++i) {
    const V lighter = metric(i, log_variance), slope = (metric_[i] - lighter) * solution_[i];
    change += slope * (solution_[i] + slope / (loss_.mean_curvature() * squares_[i] + lighter));
  }
  return std::max(objective() - sum(change) / 2, 0.0);
}

}  // namespace shtarkov

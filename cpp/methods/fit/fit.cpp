#include "methods/fit/fit.hpp"

#include "linalg/vectors.hpp"
#include "loss/row_model.hpp"
#include "methods/fit/first_order.hpp"
#include "solver/newton.hpp"

namespace shtarkov {
namespace {

constexpr double epsilon = machine_epsilon<double>;
// A start within this share of the least loss is two Newton steps from full precision.
constexpr double rough_tolerance = 2e-4;
// From this dimension on, a Hessian costs more than the pass over the rows that it rides on.
constexpr int costly_hessian = 25;
// An old Hessian is kept while each step gains this factor, and so needs at most four more passes.
constexpr double hessian_reuse_rate = 0.003;

double distance(const Vector& x, const Vector& y) { return length(plus_multiple(x, -1, y)); }

// The loss of the rows, or its logarithm. It remembers its last evaluation.
class RecordedLoss {
 public:
  RecordedLoss(const Dataset& data, Objective objective, int threads)
      : rows_(data, threads), d_(data.dimension()), log_(objective == Objective::log_loss) {}

  RowModel::Sums last;
  Vector at, hessian, hessian_at;

  double self_concordance() const { return rows_.self_concordance(); }
  double separation_level() const { return rows_.separation_level(); }
  double null_loss() const { return log_ ? log_origin : rows_.null_loss(); }
  double loss() const { return last.loss * std::exp(-shift_); }

  double evaluate(const double* w, double* gradient, double* new_hessian) {
    at.assign(w, w + d_);
    last = rows_.sum_rows(w, new_hessian, log_, shift_);
    if (log_ && move_shift()) last = rows_.sum_rows(w, new_hessian, log_, shift_);
    const double ridge = new_hessian ? rounding_of_hessian() : 0;
    const double value = log_ ? take_logarithm() : last.loss;
    std::ranges::copy(last.gradient, gradient);
    if (new_hessian) {
      std::ranges::copy(last.hessian, new_hessian);
      for (int j = 0; j < d_; ++j) new_hessian[packed(j, j)] += ridge;
      hessian = std::move(last.hessian);
      hessian_at = at;
    }
    return value;
  }

 private:
  // Newton's method takes its objective to be positive, so log L is moved to start here.
  static constexpr double log_origin = 1000;
  static constexpr double saturated_margin =
      40;  // past it, the loss is exp(-margin) to the last bit

  // As a ridge, this keeps steps short in directions whose curvature has been lost.
  double rounding_of_hessian() const {
    double largest = 0;
    for (int j = 0; j < d_; ++j) largest = std::max(largest, last.hessian[packed(j, j)]);
    return 16 * epsilon * (log_ ? largest / last.loss : largest);
  }

  // Past the saturated margin a shift only rescales the loss, which keeps it from underflowing.
  bool move_shift() {
    const double shifted = last.least_margin - shift_;
    if (shifted <= 3 * saturated_margin && (shifted >= saturated_margin || shift_ == 0))
      return false;
    shift_ = std::max(last.least_margin - 2 * saturated_margin, 0.0);
    return true;
  }

  // The Hessian of log L is (H - g g' / L) / L. With the odds for the inner L it is never
  // indefinite. The two agree in the tail, and differ only along g, which is normal to the ball.
  double take_logarithm() {
    Vector& g = last.gradient;
    for (int i = 0; !last.hessian.empty() && i < d_; ++i) {
      double* row = &last.hessian[packed(i)];
      const double along = g[i] / last.odds;
      for (int j = 0; j <= i; ++j) row[j] = (row[j] - along * g[j]) / last.loss;
    }
    for (double& entry : g) entry /= last.loss;
    const double value = std::log(last.loss) - shift_;
    if (std::isnan(first_value_)) first_value_ = value;
    return value - first_value_ + log_origin;
  }

  RowModel rows_;
  int d_;
  bool log_;
  double shift_ = 0;
  double first_value_ = std::numeric_limits<double>::quiet_NaN();
};

// No direction separates any rows if and only if sum_t a_t (2 y_t - 1) z_t = 0 for some a > 0
// (Stiemke). The residuals r_t leave the gradient g as that sum, and a_t = r_t - h_t margin_t(s)
// removes it, where s = -H^-1 g and h_t are the curvatures in H. As h_t <= r_t exp(drift), it is
// enough that exp(drift) reach |s| < 1, for every g and H within the rounding of the data and sums.
bool proves_overlap(const Dataset& data, const RecordedLoss& loss) {
  const int d = data.dimension();
  // In units of the last place: of one block of rows, of the factorization, and of adding blocks.
  double rounding = 128 + d + double(data.size) / 256;
  for (int j = 0; j < data.columns; ++j) rounding += std::abs(data.centre[j] * data.factor[j]);
  rounding = rounding * epsilon + data.row_error / data.largest_row_norm;

  const double drift = data.largest_row_norm * distance(loss.at, loss.hessian_at);
  const double gain = std::exp(drift) * data.largest_row_norm;
  // The loss bounds the sums of residuals and of curvatures. Factoring H less this proves that
  // rounding moves s by under half of the room, and at most doubles the rest.
  const double floor = 4 * rounding * loss.last.loss * gain * data.largest_row_norm;
  Factor<double> factor(d);
  std::ranges::copy(loss.hessian, factor.entries.begin());
  for (int j = 0; j < d; ++j) factor.entries[packed(j, j)] -= floor;
  factor.decompose();
  Vector step = loss.last.gradient;
  factor.solve(step.data());
  return factor.uncertainty < 1 && gain * length(step) < 0.25;
}

// The loss, with only its first Hessian summed from the rows. Later ones are guessed: the mean
// curvature stays near a third of the mean loss, and a BFGS update corrects it along the step.
class SecantLoss {
 public:
  SecantLoss(const Dataset& data, int threads) : rows_(data, threads), d_(data.dimension()) {}

  double self_concordance() const { return rows_.self_concordance(); }
  double separation_level() const { return rows_.separation_level(); }
  double null_loss() const { return rows_.null_loss(); }

  double evaluate(const double* w, double* gradient, double* hessian) {
    RowModel::Sums next = rows_.sum_rows(w, at_.empty());
    if (!at_.empty()) next.hessian = guess_hessian(w, next);
    at_.assign(w, w + d_);
    last_ = std::move(next);
    std::ranges::copy(last_.gradient, gradient);
    std::ranges::copy(last_.hessian, hessian);
    return last_.loss;
  }

 private:
  Vector guess_hessian(const double* w, const RowModel::Sums& next) {
    Vector H = std::move(last_.hessian), step(d_), change(d_), expected(d_);
    for (double& entry : H) entry *= next.loss / last_.loss;
    for (int i = 0; i < d_; ++i) {
      step[i] = w[i] - at_[i];
      change[i] = next.gradient[i] - last_.gradient[i];
      for (int j = 0; j <= i; ++j) {
        expected[i] += H[packed(i, j)] * step[j];
        if (j < i) expected[j] += H[packed(i, j)] * step[i];
      }
    }
    const double seen = dot(step, change), foreseen = dot(step, expected);
    for (int i = 0; seen > 0 && foreseen > 0 && i < d_; ++i) {
      const double added = change[i] / seen, removed = expected[i] / foreseen;
      for (int j = 0; j <= i; ++j) H[packed(i, j)] += added * change[j] - removed * expected[j];
    }
    return H;
  }

  RowModel rows_;
  int d_;
  Vector at_;
  RowModel::Sums last_;
};

// A rough fit: to a sample of the rows where they are plenty, or with guessed Hessians.
Vector starting_point(const Dataset& data, const WeightClass& weights, int threads) {
  constexpr Index step = 13;  // a prime, which few tables have as a period
  constexpr Index sampled_per_column = 50, least_sampled = 200;  // enough to save two full passes
  constexpr double sample_ridge = 0.01;
  constexpr int rows_per_column = 10, most_secant_steps = 12;  // beyond these the guesses go astray
  const int d = data.dimension();
  if (data.size >= step * (sampled_per_column * d + least_sampled)) {
    Vector metric(weights.metric, weights.metric + d);
    // The ridge keeps a weight finite where only the sample is separated.
    for (double& entry : metric) entry = weights.ball ? entry : entry / step + sample_ridge;
    const Solution rough = fit(data.every(step), {metric.data(), d, weights.ball}, Objective::loss,
                               nullptr, 10 * rough_tolerance, threads);
    return rough.converged ? rough.w : Vector(d);
  }
  if (d < costly_hessian || data.size < rows_per_column * d) return Vector(d);
  SecantLoss loss(data, threads);
  Newton<double> newton(weights);
  newton.solve(loss, {.relative_tolerance = rough_tolerance,
                      .stop_if_separated = true,
                      .max_evaluations = most_secant_steps});
  return std::isfinite(length(newton.w)) ? Vector(newton.w) : Vector(d);
}

}  // namespace

Solution fit(const Dataset& data, const WeightClass& weights, Objective objective,
             const double* start, double tolerance, int threads) {
  const int d = data.dimension();
  std::optional<Solution> early;
  if (!start && weights.unbounded()) early = fit_first_order(data, tolerance, threads);
  if (early && early->overlaps) return *early;
  if (early) start = early->w.data();

  Newton<double> newton(weights);
  const Vector first = start ? Vector(start, start + d) : starting_point(data, weights, threads);
  std::ranges::copy(first, newton.w.begin());

  const bool log = objective == Objective::log_loss;
  const bool penalized = !weights.ball && !weights.unbounded();
  NewtonOptions options;
  // Margins carry a rounding error in proportion to w, and in the tail so does log L.
  options.tolerance = log ? tolerance * (1 + data.largest_row_norm * length(first)) : 0;
  options.stop_if_separated = !log && !penalized;
  // The last steps are short, and can share one Hessian.
  const bool share_hessian = !log && d >= costly_hessian && tolerance < rough_tolerance;
  options.relative_tolerance = log ? 0 : share_hessian ? rough_tolerance : tolerance;

  RecordedLoss loss(data, objective, threads);
  auto result = newton.solve(loss, options);
  if (share_hessian && result.converged && result.objective > 0) {
    options.relative_tolerance = tolerance;
    options.reuse_rate = hessian_reuse_rate;
    result = newton.solve(loss, options, true);
  }
  const bool separated = options.stop_if_separated && loss.last.loss < loss.separation_level();
  const bool binding = weights.ball && newton.multiplier > 0;
  Vector w = separated ? loss.at : Vector(newton.w);
  // Newton's last step is not evaluated. Where it is long, the return to the ball can spoil it.
  if (binding && data.largest_row_norm * distance(w, loss.at) > 1e3 * std::sqrt(tolerance)) {
    Vector before = loss.at, gradient(d);
    const double value = loss.evaluate(w.data(), gradient.data(), nullptr);
    const double allowed = options.tolerance + tolerance * value;
    if (!(value <= result.objective + 100 * allowed)) w = std::move(before);
  }
  return {.w = std::move(w),
          .loss = loss.loss(),
          .least_margin = loss.last.least_margin,
          .converged = result.converged && !separated && !(log && result.objective == 0),
          .separated = separated,
          .binding = binding,
          .overlaps = !log && !penalized && !binding && proves_overlap(data, loss),
          .uncertainty = newton.factor.uncertainty,
          .objective = result.objective};
}

}  // namespace shtarkov

#include "methods/choice/last_step.hpp"

#include <optional>

#include "loss/lane_model.hpp"
#include "solver/newton.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr int width = lanes<V>;
constexpr Index queries_per_task = 64;

SHTARKOV_INLINE V dot(const std::vector<V>& a, const V* b) {
  V total{};
  for (std::size_t j = 0; j < a.size(); ++j) total += a[j] * b[j];
  return total;
}

SHTARKOV_INLINE void add_multiple(std::vector<V>& a, V factor, const std::vector<V>& b) {
  for (std::size_t j = 0; j < a.size(); ++j) a[j] += factor * b[j];
}

// The training rows, and in each lane a query of its own.
class QueryModel {
 public:
  QueryModel(const Rows<double>& rows, const double* labels)
      : query(rows.columns), training_(rows) {
    for (Index t = 0; t < rows.size; ++t) training_.labels[t] = broadcast<V>(labels[t]);
  }

  std::vector<V> query;
  V label{};
  double query_reach = 0;
  V query_curvature{};  // at the last evaluation

  double largest_row_norm() const { return std::max(training_.largest_row_norm(), query_reach); }
  double null_loss() const { return training_.null_loss() + std::numbers::ln2; }

  V evaluate(const V* w, V* gradient, V* hessian) {
    const V z = dot(query, w);
    const RowTerms<V> terms(z, label);
    query_curvature = terms.curvature;
    const V loss = training_.evaluate(w, gradient, hessian);
    for (int i = 0; i < std::ssize(query); ++i) {
      gradient[i] += terms.slope * query[i];
      const V weighted = terms.curvature * query[i];
      for (int j = 0; hessian && j <= i; ++j) hessian[packed(i, j)] += weighted * query[j];
    }
    return loss + (terms.excess * z + log1p(terms.tail));
  }

 private:
  LaneModel<V> training_;
};

// Were the training loss quadratic, the refit would be w + (2 label - 1) pull H^-1 x, with
// pull = expit(-margin - pull x'H^-1 x). Solves that by bisection in log pull.
V quadratic_pull(V margin, V variance) {
  V log_pull = broadcast<V>(-32);
  for (double step = 16; step > 1e-3; step /= 2) {
    const V pull = exp_in_range(log_pull + step);
    log_pull = select(pull < expit(-margin - pull * variance), log_pull + step, log_pull);
  }
  return exp_in_range(log_pull);
}

// Refits a pack of queries at a time. One row seldom moves the other rows' Hessian much, so the
// trained one serves, corrected by the steps taken. Newton's method takes over where that fails.
class Refitter {
 public:
  Refitter(const TrainedFit& fit, const Rows<double>& rows)
      : fit_(fit),
        d_(rows.columns),
        model_(rows, fit.labels),
        w_(d_),
        reached_(d_),
        lever_(d_),
        gradient_(d_),
        step_(d_) {}

  // Writes two objectives for each of `count` <= width queries.
  void refit(const double* queries, int count, double* objectives) {
    load_queries(queries, count);
    times_covariance(model_.query, lever_);
    const V variance = dot(lever_, model_.query.data());
    V z{};
    for (int j = 0; j < d_; ++j) z += model_.query[j] * fit_.weights[j];
    // The likelier labels go together, as they converge in fewer steps than the others.
    const V likelier = select(z > 0, broadcast<V>(1), V{});
    for (const V label : {likelier, 1 - likelier}) {
      model_.label = label;
      const V sign = 2 * label - 1;
      const V pull = sign * quadratic_pull(sign * z, variance);
      for (int j = 0; j < d_; ++j) w_[j] = fit_.weights[j] + pull * lever_[j];
      const V objective = minimize(variance);
      for (int lane = 0; lane < count; ++lane)
        objectives[2 * lane + int(label[lane])] = objective[lane];
    }
  }

 private:
  static constexpr int most_steps = 24;
  static constexpr double largest_setback = 20;
  // As the Hessian is approximate, the predicted decrease must fall well below the tolerance.
  static constexpr double settled_gap = refit_tolerance / 10;
  // Past this variance of the query's log odds, Sherman and Morrison's formula cancels.
  static constexpr double largest_variance = 1e6;

  // A step, and what it did to the gradient.
  struct Secant {
    std::vector<V> step, change;
    V inverse_curvature, share;
  };

  V evaluate() {
    const double* metric = fit_.design.weights.metric;
    V objective = model_.evaluate(w_.data(), gradient_.data(), nullptr);
    for (int j = 0; j < d_; ++j) {
      gradient_[j] += metric[j] * w_[j];
      objective += metric[j] / 2 * w_[j] * w_[j];
    }
    return objective;
  }

  // step_ = H^-1 gradient_, where H is the trained Hessian plus the query's, corrected by the first
  // `known` secants (the two loops of BFGS).
  void find_step(int known, V variance) {
    rest_ = gradient_;
    for (int k = known - 1; k >= 0; --k) {
      Secant& secant = secants_[k];
      secant.share = secant.inverse_curvature * dot(secant.step, rest_.data());
      add_multiple(rest_, -secant.share, secant.change);
    }
    times_covariance(rest_, step_);
    const V curvature = model_.query_curvature;
    add_multiple(step_, -curvature * dot(lever_, rest_.data()) / (1 + curvature * variance),
                 lever_);
    for (int k = 0; k < known; ++k) {
      const Secant& secant = secants_[k];
      const V back = secant.inverse_curvature * dot(secant.change, step_.data());
      add_multiple(step_, secant.share - back, secant.step);
    }
  }

  V minimize(V variance) {
    V objective = evaluate(), least = objective;
    reached_ = w_;
    for (int known = 0; known < most_steps && all(variance <= largest_variance); ++known) {
      find_step(known, variance);
      const V gap = dot(step_, gradient_.data()) / 2;
      const MaskOf<V> settled = abs(gap) <= settled_gap;
      if (all(settled & (objective <= least + refit_tolerance))) return objective - gap;

      Secant& secant = secants_[known];
      secant.step = step_;
      secant.change = gradient_;
      add_multiple(w_, select(settled, V{}, broadcast<V>(-1)), step_);
      objective = evaluate();
      // A step that overshoots is kept: its secant corrects the next one.
      if (!all(objective <= least + largest_setback)) break;
      for (int j = 0; j < d_; ++j) reached_[j] = select(objective < least, w_[j], reached_[j]);
      least = min(objective, least);
      add_multiple(secant.change, broadcast<V>(-1), gradient_);
      const V curvature = dot(secant.step, secant.change.data());
      secant.inverse_curvature = select(curvature > 0, 1 / curvature, V{});
    }
    if (!newton_) newton_.emplace(fit_.design.weights);
    std::ranges::copy(reached_, newton_->w.begin());
    const auto result = newton_->solve(
        model_, {.tolerance = refit_tolerance, .relative_tolerance = 1e-15, .reuse_rate = 0.02});
    return select(result.converged, result.objective, broadcast<V>(NAN));
  }

  void times_covariance(const std::vector<V>& x, std::vector<V>& product) const {
    predict_rows<dynamic>(fit_.covariance, d_, d_, x.data(), product.data());
  }

  void load_queries(const double* queries, int count) {
    double longest = 0;
    for (int lane = 0; lane < width; ++lane) {
      const double* row = queries + Index(std::min(lane, count - 1)) * d_;
      longest = std::max(longest, std::inner_product(row, row + d_, row, 0.0));
      for (int j = 0; j < d_; ++j) model_.query[j][lane] = row[j];
    }
    model_.query_reach = std::sqrt(longest);
  }

  const TrainedFit& fit_;
  int d_;
  QueryModel model_;
  std::optional<Newton<V>> newton_;
  std::vector<V> w_, reached_;  // the iterate, and the best so far
  std::vector<V> lever_;        // H^-1 x
  std::vector<V> gradient_, step_, rest_;
  Secant secants_[most_steps];
};

}  // namespace

std::vector<double> refit_with_queries(const TrainedFit& fit, const double* queries, Index count,
                                       int threads) {
  const int d = fit.design.dimension();
  const Rows<double> rows{fit.design.entries, fit.design.size, d};
  std::vector<double> objectives(2 * count);
  parallel_ranges(count, queries_per_task, threads, [&](Index begin, Index end) {
    Refitter refitter(fit, rows);
    for (Index first = begin; first < end; first += width) {
      throw_if_stopped();
      const int taken = int(std::min<Index>(width, end - first));
      refitter.refit(queries + first * d, taken, &objectives[2 * first]);
    }
  });
  return objectives;
}

}  // namespace shtarkov

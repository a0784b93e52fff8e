#include "methods/choice/last_step.hpp"

#include <optional>

#include "loss/lane_model.hpp"
#include "solver/lbfgs.hpp"
#include "solver/newton.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr int width = lanes<V>;
constexpr Index queries_per_task = 64;

// The training rows, and in each lane a query of its own.
class QueryModel {
 public:
  QueryModel(const Rows<double>& rows, const double* labels)
      : query(rows.columns), training_(rows) {
    for (Index t = 0; t < rows.size; ++t)
      training_.labels[t] = broadcast<V>(labels[t] * rows.count(t));
  }

  std::vector<V> query;
  V label{};
  double query_norm = 0;
  V query_curvature{};  // at the last evaluation

  double self_concordance() const { return std::max(training_.self_concordance(), query_norm); }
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

// Were the training loss quadratic, the refit would be w + (2 label - 1) residual H^-1 x, with
// residual = expit(-margin - residual x'H^-1 x). Solves that by bisection in log residual.
V quadratic_residual(V margin, V variance) {
  V log_residual = broadcast<V>(-32);
  for (double step = 16; step > 1e-3; step /= 2) {
    const V residual = exp_in_range(log_residual + step);
    log_residual =
        select(residual < expit(-margin - residual * variance), log_residual + step, log_residual);
  }
  return exp_in_range(log_residual);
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
        best_(d_),
        influence_(d_),
        gradient_(d_),
        step_(d_) {}

  // Writes two objectives for each of `count` <= width queries.
  void refit(const double* queries, int count, double* objectives) {
    load_queries(queries, count);
    times_covariance(model_.query, influence_);
    const V variance = dot(influence_, model_.query.data());
    V z{};
    for (int j = 0; j < d_; ++j) z += model_.query[j] * fit_.weights[j];
    // The likelier labels go together, as they converge in fewer steps than the others.
    const V likelier = select(z > 0, broadcast<V>(1), V{});
    for (const V label : {likelier, 1 - likelier}) {
      model_.label = label;
      const V sign = 2 * label - 1;
      const V residual = sign * quadratic_residual(sign * z, variance);
      for (int j = 0; j < d_; ++j) w_[j] = fit_.weights[j] + residual * influence_[j];
      const V objective = minimize(variance);
      for (int lane = 0; lane < count; ++lane)
        objectives[2 * lane + int(label[lane])] = objective[lane];
    }
  }

 private:
  static constexpr int most_steps = 24;
  static constexpr double largest_rise = 20;
  // As the Hessian is approximate, the predicted decrease must fall well below the tolerance.
  static constexpr double settled_gap = refit_tolerance / 10;
  // Past this variance of the query's log odds, Sherman and Morrison's formula cancels.
  static constexpr double largest_variance = 1e6;

  V evaluate() {
    const double* metric = fit_.design.weights.metric;
    V objective = model_.evaluate(w_.data(), gradient_.data(), nullptr);
    for (int j = 0; j < d_; ++j) {
      gradient_[j] += metric[j] * w_[j];
      objective += metric[j] / 2 * w_[j] * w_[j];
    }
    return objective;
  }

  V minimize(V variance) {
    V objective = evaluate(), least = objective;
    best_ = w_;
    lbfgs_.forget();
    for (int taken = 0; taken < most_steps && all(variance <= largest_variance); ++taken) {
      // The trained Hessian plus the query's, inverted by Sherman and Morrison's formula.
      lbfgs_.solve(gradient_, step_, [&](const std::vector<V>& x, std::vector<V>& product) {
        times_covariance(x, product);
        const V curvature = model_.query_curvature / (1 + model_.query_curvature * variance);
        add_multiple(product, -curvature * dot(influence_, x.data()), influence_);
      });
      const V gap = dot(step_, gradient_.data()) / 2;
      const MaskOf<V> settled = abs(gap) <= settled_gap;
      if (all(settled & (objective <= least + refit_tolerance))) return objective - gap;

      last_gradient_ = gradient_;
      add_multiple(w_, select(settled, V{}, broadcast<V>(-1)), step_);
      objective = evaluate();
      // A step that overshoots is kept: its secant corrects the next one.
      if (!all(objective <= least + largest_rise)) break;
      for (int j = 0; j < d_; ++j) best_[j] = select(objective < least, w_[j], best_[j]);
      least = min(objective, least);
      lbfgs_.update(step_, last_gradient_, gradient_);
    }
    if (!newton_) newton_.emplace(fit_.design.weights);
    std::ranges::copy(best_, newton_->w.begin());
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
    model_.query_norm = std::sqrt(longest);
  }

  const TrainedFit& fit_;
  int d_;
  QueryModel model_;
  std::optional<Newton<V>> newton_;
  std::vector<V> w_, best_;   // the iterate, and the best so far
  std::vector<V> influence_;  // H^-1 x
  std::vector<V> gradient_, last_gradient_, step_;
  Lbfgs<V> lbfgs_{most_steps};
};

}  // namespace

std::vector<double> refit_with_queries(const TrainedFit& fit, const double* queries, Index count,
                                       int threads) {
  const int d = fit.design.dimension();
  const Rows<double> rows{fit.design.entries, fit.design.size, d, fit.design.counts};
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

// The least penalized or constrained loss of one labeling in each lane, with a bound on its error.
#pragma once

#include <optional>

#include "loss/certified_loss.hpp"
#include "solver/newton.hpp"
#include "solver/source_solver.hpp"

namespace shtarkov {

// A bound above this is reported as infinite. Callers multiply exp(-objective) by the bound, which
// holds only to first order: a term that is far too small would otherwise carry no error at all.
inline constexpr double largest_useful_error = 1e-3;

template <class V>
struct Minimum {
  V objective;
  V error;  // of the solve and of the rows' rounding
};

// V has lanes of doubles.
template <class V, int D = dynamic>
class CertifiedSolver {
 public:
  // A solve aims at `tolerance`. It turns to the design's source, if there is one, where it fails
  // or where rounding adds more than `largest_rounding`.
  CertifiedSolver(const Design& design, double tolerance, double largest_rounding)
      : loss(design, {design.row_error, false,
                      design.resolves_ties && !design.source.near_ties ? design.columns
                                                                       : design.source.intercept}),
        newton(design.weights),
        design_(design),
        options_{.tolerance = tolerance, .noise = design.noise()} {
    for (Index t = 0; design.label_errors && t < design.size; ++t) {
      // Rounded labels tilt the loss even along a direction in which no row bends it.
      options_.curvature_error += design.label_errors[t] * std::pow(loss.self_concordance(), 2);
    }
    if (design.source.entries) {
      options_.largest_rounding = largest_rounding;
      options_.max_evaluations = most_evaluations_before_source;
    }
  }

  CertifiedLoss<V, D> loss;  // holds the labels
  Newton<V, D> newton;       // holds the start, and afterwards the last point reached in the basis

  const NewtonOptions& options() const { return options_; }

  Minimum<V> solve(bool reuse_hessian = false) {
    const NewtonResult<V> result = newton.solve(loss, options_, reuse_hessian);
    Minimum<V> best{result.objective, result.error};
    const double acceptable = options_.tolerance + options_.largest_rounding;
    if (design_.source.entries && !all(best.error <= acceptable)) {
      if (!source_) source_.emplace(design_, options_.tolerance, options_.largest_rounding);
      // Every pack, pair or double is its lanes side by side.
      source_->refine(reinterpret_cast<const double*>(loss.labels.data()), lanes<V>,
                      reinterpret_cast<double*>(&best.objective),
                      reinterpret_cast<double*>(&best.error));
    } else if (!design_.source.entries && !all(result.converged)) {
      newton.restart(!result.converged);
      const NewtonResult<V> again = newton.solve(loss, options_);
      best = {again.objective, again.error};
    }
    const double useful = std::max(largest_useful_error, 2 * options_.tolerance);
    return {best.objective, select(best.error <= useful, best.error, broadcast<V>(INFINITY))};
  }

 private:
  static constexpr int most_evaluations_before_source = 60;

  Design design_;
  NewtonOptions options_;
  std::optional<SourceSolver> source_;
};

}  // namespace shtarkov

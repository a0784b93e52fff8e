// The damped Newton method behind every fit: a penalized or a ball-constrained problem, in each
// lane of V, for any Loss.
//
// The error bound rests on self-concordance. Let the drift be the logarithm of the factor by which
// the factored Hessian may be off anywhere along the step. As long as drift <= 1/2, the quadratic
// model predicts the remaining decrease to within 1.5 * drift of itself. The drift stays large
// where the infimum lies at infinity or the rows differ in scale, and only a Certifying loss has a
// bound there. For any other, `error` is then an estimate that serves to stop the iteration.
#pragma once

#include "data/design.hpp"
#include "loss/loss.hpp"
#include "simd/math.hpp"
#include "solver/line_search.hpp"

namespace shtarkov {

struct NewtonOptions {
  // A lane has converged when error <= tolerance + relative_tolerance * objective.
  double tolerance = 1e-10;
  double relative_tolerance = 0;
  // Stop below the loss's separation level, with an objective of 0, as unbounded weights always do.
  bool stop_if_separated = false;
  // The loss is uncertain by this times the size of the linear predictors, because the rows were
  // rounded. The solver does not chase a slope that small; it stops with the error that it has.
  double noise = 0;
  // A lane also stops where its Certificate's rounding is above both this and the decrease left.
  double largest_rounding = INFINITY;
  // The share by which the Hessian's diagonal is raised; zero for the rounding of a float or
  // double.
  double relative_ridge = 0;
  // An absolute error in the Hessian, for a model that takes shortcuts or has rounded labels.
  double curvature_error = 0;
  // The relative error of the Hessian, for a loss that only approximates it.
  double hessian_error = 0;
  // Keep the factored Hessian while each step shrinks the predicted decrease by this factor.
  double reuse_rate = 0;
  int max_evaluations = 400;
  // Only bring w near enough that one more evaluation should converge; `error` is then a forecast.
  bool warm_up = false;
};

template <class V>
struct NewtonResult {
  V objective;     // the minimum of loss + penalty; F = -objective
  V error;         // of `objective`; with the rounding only for a Certifying loss
  V decrease;      // half the squared Newton decrement at the last evaluation
  V largest_move;  // the most that the last step could change a linear predictor
  MaskOf<V> converged;
  int evaluations;
};

template <class V, int D = dynamic>
class Newton {
  using S = ScalarOf<V>;
  using Vector = Buffer<V, D>;
  template <class, int>
  friend class Newton;

 public:
  explicit Newton(const WeightClass& weights)
      : w(weights.dimension),
        factor(weights.dimension),
        d_(weights.dimension),
        ball_(weights.ball),
        metric_(d_),
        gradient_(d_),
        step_(d_),
        search_(d_),
        factored_at_(d_),
        normal_(d_),
        hessian_(ball_ ? packed(d_) : 0) {
    set_metric(weights.metric);
  }

  // The start before solve(), and the solution after.
  Vector w;
  // The last Hessian of loss + (multiplier / 2) sum_j metric_j w_j^2.
  Factor<V, D> factor;
  // 1 for a penalty. For a ball, its Lagrange multiplier: zero where the constraint is slack.
  V multiplier{};

  void set_metric(const double* metric) {
    for (int j = 0; j < d_; ++j) metric_[j] = S(metric[j]);
    if (!ball_) multiplier = broadcast<V>(1);
    unbounded_ = WeightClass{metric, d_, ball_}.unbounded();
  }

  // Continues from a single-precision solver, with its Hessian. Where that solver has twice the
  // lanes, `half` (0 or 1) says which to take.
  template <class Single, class... Half>
  SHTARKOV_INLINE void adopt(const Newton<Single, D>& single, Half... half) {
    for (int j = 0; j < d_; ++j) {
      w[j] = widen(single.w[j], half...);
      factored_at_[j] = widen(single.factored_at_[j], half...);
    }
    factor.uncertainty = widen(single.factor.uncertainty, half...);
    if (ball_) {
      multiplier = widen(single.multiplier, half...);
      inherited_uncertainty_ = factor.uncertainty;
      inherited_multiplier_ = widen(single.factored_multiplier_, half...);
      factored_multiplier_ = broadcast<V>(NAN);  // only the Hessian is copied
    }
    const Single* from = ball_ ? single.hessian_.data() : single.factor.entries.data();
    V* to = ball_ ? hessian_.data() : factor.entries.data();
    for (Index k = 0; k < packed(d_); ++k) to[k] = widen(from[k], half...);
  }

  // Bounds the trace of the inverse of the last Hessian, if the solve had a curvature_error.
  SHTARKOV_INLINE V inverse_size() const { return factor.uncertainty / (8 * least_curvature_); }

  // Moves w to where the last Hessian puts the solution once X'y has changed by `change`, which is
  // overwritten.
  SHTARKOV_INLINE void follow(V* change) {
    V pull{};  // the change in the ball's multiplier that keeps w on the boundary
    if (ball_) {
      for (int j = 0; j < d_; ++j) pull += normal_[j] * change[j];
      pull = select((multiplier > 0) & (normal_curvature_ > 0),
                    max(pull / normal_curvature_, -multiplier), V{});
      multiplier += pull;
    }
    factor.solve(change);
    for (int j = 0; j < d_; ++j) w[j] += ball_ ? change[j] - pull * normal_[j] : change[j];
  }

  SHTARKOV_INLINE V squared_norm() const { return square(w); }

  // Sends the chosen lanes back to w = 0.
  SHTARKOV_INLINE void restart(MaskOf<V> chosen) {
    for (int j = 0; j < d_; ++j) w[j] = select(chosen, V{}, w[j]);
    if (ball_) multiplier = select(chosen, V{}, multiplier);
  }

  // `reuse_hessian` starts with the Hessian left by the last solve() or by adopt(); the model's
  // rows must be the same.
  template <Loss<V> Model>
  NewtonResult<V> solve(Model& model, const NewtonOptions& options, bool reuse_hessian = false) {
    search_.begin(model.null_loss(), options.noise);
    V last_gap = broadcast<V>(std::numeric_limits<S>::max());
    bool fresh = !reuse_hessian;
    Examined at{};
    for (int evaluations = 1;; ++evaluations) {
      at = examine(model, options, fresh, &at);
      if (all(at.finished) || evaluations == options.max_evaluations)
        return conclude(at, evaluations);
      const V extent = S(model.self_concordance()) * norm(w);
      const V longest = select(at.longest_step < 0,
                               (S(trusted_move) + 2 * extent) / at.largest_move, at.longest_step);
      const MaskOf<V> accepted =
          search_.advance({at.value, at.gap, longest, extent, at.finished}, step_.data(), w.data());
      const MaskOf<V> on_course =
          accepted & (at.gap <= S(options.reuse_rate) * last_gap) & (at.gap > at.tolerance);
      fresh = options.reuse_rate == 0 || !all(at.finished | on_course);
      last_gap = at.gap;
    }
  }

  // One evaluation, and its step wherever that is too short to need a line search (largest_move <=
  // 1).
  template <Loss<V> Model>
  SHTARKOV_INLINE NewtonResult<V> step(Model& model, const NewtonOptions& options,
                                       bool reuse_hessian = false) {
    return conclude(examine(model, options, !reuse_hessian, nullptr), 1);
  }

 private:
  // The estimated error over the predicted decrease, where there is no bound: at infinity, the loss
  // is a sum of exponentials of unlike rates, which the quadratic model understates.
  static constexpr S tail_factor = 1e3;
  // A certificate needs the tail followed well below the noise, and has failed this far below it.
  static constexpr S stalled_share = 1e-6;
  static constexpr S least_trace = 1e-21;  // keeps a ridge where every row is fitted
  static constexpr S most_stale_multiplier =
      0.1;  // it adds to the drift, and slows each step as much
  static constexpr int most_multiplier_rounds = 60;  // it seldom takes more than three

  struct Examined {
    V value, tolerance, largest_move, error, longest_step;
    V decrease;  // predicted for the Lagrangian
    V gap;       // predicted for the objective
    MaskOf<V> separated, converged;
    MaskOf<V> finished;  // converged, or able to get no nearer
  };

  // Evaluates at w, leaves the next step in step_, and says how far from the minimum w is.
  template <Loss<V> Model>
  SHTARKOV_INLINE Examined examine(Model& model, const NewtonOptions& options, bool fresh,
                                   const Examined* before) {
    const S concordance = S(model.self_concordance());
    if (ball_) project(w.data());
    Examined at;
    at.value = evaluate(model, fresh, concordance, options);
    at.tolerance = S(options.tolerance) + S(options.relative_tolerance) * at.value;
    at.decrease = ball_ ? ball_step(at.tolerance, fresh) : penalized_step();
    at.gap = at.decrease;
    if (ball_) at.gap += multiplier / 2 * (1 - metric_square(w.data()));
    at.largest_move = concordance * norm(step_);
    const V noise = S(options.noise) * min(at.value, broadcast<V>(1));
    const S level = S(unbounded_ || options.stop_if_separated ? separation_level(model) : 0);
    constexpr bool certifying = Certifying<Model, V>;
    const V bound = bound_error(at, fresh, concordance, options, fresh && !certifying);

    if constexpr (certifying) {
      const MaskOf<V> done = before->finished;
      const bool wanted =
          fresh && any((at.gap <= at.tolerance) & !(done | (bound <= at.tolerance)));
      const Certificate<V> proof = model.certify(w.data(), step_.data(), at.value, bound, wanted);
      at.longest_step = proof.longest_step;
      at.error = min(proof.error, abs(at.value));
      at.separated = at.value + proof.rounding < level;
      at.converged = (at.error <= at.tolerance) | at.separated;
      at.finished = at.converged |
                    ((proof.rounding > S(options.largest_rounding)) & (proof.rounding > at.gap));
      if (fresh && options.noise > 0) at.finished = at.finished | (at.gap <= stalled_share * noise);
      // The duality gap bounds the distance from the value, and the objective lies `gap` below
      // that.
      at.error = select(proof.error == bound, at.error, max(at.error, min(at.gap, at.value))) +
                 proof.rounding;
      keep_finished(at, *before);
    } else {
      at.longest_step = broadcast<V>(-1);
      at.error = min(bound, at.value);
      at.separated = at.value < level;
      at.converged = (at.error <= at.tolerance) | at.separated;
      if (fresh && options.noise > 0) at.converged = at.converged | (at.gap <= noise);
      at.finished = at.converged;
    }
    return at;
  }

  // A finished lane has not moved, and its certificate is not computed again.
  static SHTARKOV_INLINE void keep_finished(Examined& at, const Examined& before) {
    const MaskOf<V> done = before.finished;
    at.value = select(done, before.value, at.value);
    at.gap = select(done, before.gap, at.gap);
    at.error = select(done, before.error, at.error);
    at.separated = before.separated | (at.separated & !done);
    at.converged = before.converged | (at.converged & !done);
    at.finished = at.finished | done;
  }

  SHTARKOV_INLINE NewtonResult<V> conclude(const Examined& at, int evaluations) {
    // A long last step is heading for infinity, and is no use to the caller.
    const MaskOf<V> short_step = at.largest_move <= S(1);
    for (int j = 0; j < d_; ++j) w[j] = select(short_step, w[j] + step_[j], w[j]);
    // A lane that broke down has NaN for its error, which no comparison would catch.
    const V error = min(at.error, broadcast<V>(INFINITY));
    return {select(at.separated, V{}, at.value - min(at.gap, at.value)),
            select(at.separated, V{}, error),
            at.decrease,
            at.largest_move,
            at.converged,
            evaluations};
  }

  SHTARKOV_INLINE V square(const Vector& x) const {
    V total{};
    for (int j = 0; j < d_; ++j) total += x[j] * x[j];
    return total;
  }

  SHTARKOV_INLINE V norm(const Vector& x) const { return sqrt(square(x)); }

  SHTARKOV_INLINE V metric_square(const V* x) const {
    V total{};
    for (int j = 0; j < d_; ++j) total += metric_[j] * x[j] * x[j];
    return total;
  }

  // Shrinks the constrained coordinates of a point outside the ball.
  SHTARKOV_INLINE void project(V* x) const {
    const V held = metric_square(x);
    const V scale = select(held > 1, 1 / sqrt(held), broadcast<V>(1));
    for (int j = 0; j < d_; ++j) {
      if (metric_[j] > 0) x[j] *= scale;
    }
  }

  // Where the constraint binds, ends the step on the boundary, by a move along normal_: the
  // direction in which that costs least. Scaling would disturb the coordinates that the data hold
  // tightly.
  SHTARKOV_INLINE void slide_to_boundary() {
    V along{}, held{};
    for (int j = 0; j < d_; ++j) {
      const V target = w[j] + step_[j];
      along += metric_[j] * target * normal_[j];
      held += metric_[j] * target * target;
    }
    const V excess = (held - 1) / along;
    const V room = 1 - excess * (metric_square(normal_.data()) / along);
    const MaskOf<V> moved = (multiplier > 0) & (along > 0) & (room > 0);
    const V distance = excess / (1 + sqrt(room));
    const V shrink = select((held > 1) & !moved, 1 - 1 / sqrt(held), V{});
    for (int j = 0; j < d_; ++j) {
      if (metric_[j] > 0) step_[j] -= shrink * (w[j] + step_[j]);
      step_[j] -= select(moved, distance * normal_[j], V{});
    }
  }

  // The objective at w. Leaves the gradient of the loss, and a new Hessian if `fresh`.
  template <Loss<V> Model>
  SHTARKOV_INLINE V evaluate(Model& model, bool fresh, S concordance,
                             const NewtonOptions& options) {
    V* hessian = ball_ ? hessian_.data() : factor.entries.data();
    const V loss = model.evaluate(w.data(), gradient_.data(), fresh ? hessian : nullptr);
    if (fresh) {
      for (int j = 0; j < d_; ++j) factored_at_[j] = w[j];
      inherited_uncertainty_ = inherited_multiplier_ = V{};
      V trace{};
      for (int j = 0; j < d_; ++j) trace += hessian[packed(j, j)];
      // The noise is relative to the rows that still bend the loss.
      const V scale = min(2 * trace + least_trace, concordance * concordance - V{});
      least_curvature_ = S(options.noise) * scale + S(options.curvature_error);
      ridge_ = options.relative_ridge > 0 ? S(options.relative_ridge) : Factor<V, D>::own_rounding;
      if (!ball_) decompose();
    }
    return ball_ ? loss : loss + metric_square(w.data()) / 2;
  }

  SHTARKOV_INLINE void decompose() {
    for (int j = 0; j < d_; ++j) factor.entries[packed(j, j)] += multiplier * metric_[j];
    factor.decompose(least_curvature_, ridge_);
  }

  // Newton's step at the current multiplier. Returns the decrease that it predicts.
  SHTARKOV_INLINE V penalized_step() {
    for (int j = 0; j < d_; ++j) step_[j] = -gradient_[j] - multiplier * metric_[j] * w[j];
    return factor.solve(step_.data()) / 2;
  }

  // The step to the minimum of the quadratic model over the ball, by Newton's method on
  // 1/|w + step| = 1 in the multiplier (More and Sorensen). Returns the decrease that it predicts
  // for the Lagrangian.
  __attribute__((noinline)) V ball_step(V tolerance, bool fresh) {
    const int d = d_;
    V decrement{};
    MaskOf<V> unsettled{};
    for (int round = 0; round < most_multiplier_rounds; ++round) {
      // A factor from a multiplier nearby is one more error in the Hessian.
      stale_multiplier_ = abs(multiplier - factored_multiplier_) /
                          (min(multiplier, factored_multiplier_) + negligible<V>);
      if (fresh || round > 0 || !all(stale_multiplier_ <= most_stale_multiplier)) {
        for (Index k = 0; k < packed(d); ++k) factor.entries[k] = hessian_[k];
        decompose();
        // A smaller multiplier hides less of a single-precision Hessian's error.
        factor.uncertainty += inherited_uncertainty_ * max((inherited_multiplier_ + negligible<V>) /
                                                               (multiplier + negligible<V>),
                                                           broadcast<V>(1));
        factored_multiplier_ = multiplier;
        stale_multiplier_ = V{};
      }
      penalized_step();
      V held{};
      for (int j = 0; j < d; ++j) {
        const V target = w[j] + step_[j];
        normal_[j] = metric_[j] * target;
        held += normal_[j] * target;
      }
      const V curvature = normal_curvature_ = factor.solve(normal_.data());
      const V excess = sqrt(held) - 1;
      const V updated = max(multiplier + excess * (held / curvature), V{});
      const V change = updated - multiplier;
      const V ratio =
          abs(change) / max(min(updated, multiplier), abs(change) + negligible<V> * negligible<V>);
      multiplier = updated;
      decrement = V{};
      for (int j = 0; j < d; ++j) {
        step_[j] -= select(change == 0, V{}, change * normal_[j]);
        decrement -= (gradient_[j] + multiplier * metric_[j] * w[j]) * step_[j];
      }
      // The step is linear in the change of multiplier; this bounds what that leaves out.
      const V neglected = ratio * ratio * (change * curvature) * change;
      const MaskOf<V> small = (ratio <= S(0.25)) & (neglected <= S(1e-2) * (decrement + tolerance));
      unsettled = (change != 0) & !small & (abs(excess) > 8 * machine_epsilon<V>);
      step_error_ = neglected + sqrt(neglected * abs(decrement));
      if (!any(unsettled)) break;
    }
    slide_to_boundary();
    step_error_ = select(unsettled, broadcast<V>(INFINITY), step_error_);
    return abs(decrement) / 2;
  }

  // Infinite where the drift is too large for a bound, unless an `estimate` will do.
  SHTARKOV_INLINE V bound_error(const Examined& at, bool fresh, S concordance,
                                const NewtonOptions& options, bool estimate) {
    V stale{};
    if (!fresh) {
      for (int j = 0; j < d_; ++j) stale += (w[j] - factored_at_[j]) * (w[j] - factored_at_[j]);
      stale = concordance * sqrt(stale) + stale_multiplier_;
    }
    if (options.warm_up) {
      // The next decrease is about decrease * moved^2 / 30, and its drift about `moved`.
      const V moved = at.largest_move + S(1.5) * stale;
      return at.decrease * min(moved, broadcast<V>(1)) * moved * moved * S(0.03);
    }
    const V drift = at.largest_move + factor.uncertainty + S(options.hessian_error) + stale;
    const V far =
        estimate ? tail_factor * at.decrease + abs(at.gap - at.decrease) : broadcast<V>(INFINITY);
    return select(drift <= S(0.5), S(1.5) * drift * at.decrease, far) + step_error_;
  }

  Dimension<D> d_;
  bool ball_, unbounded_ = false;
  Buffer<S, D> metric_;
  Vector gradient_, step_;
  LineSearch<V, D> search_;
  Vector factored_at_;
  Vector normal_;                 // the inverse Hessian times the ball's normal
  Buffer<V, packed(D)> hessian_;  // of the loss alone; kept for a ball
  V least_curvature_{};
  S ridge_ = Factor<V, D>::own_rounding;
  V inherited_uncertainty_{}, inherited_multiplier_{};  // of hessian_, and where that was found
  V factored_multiplier_{},
      stale_multiplier_{};  // the factor's, and its relative distance from `multiplier`
  V normal_curvature_{};    // normal_ times the Hessian times normal_
  V step_error_{};          // in the decrease that ball_step() returned
};

}  // namespace shtarkov

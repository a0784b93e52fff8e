// Solves a stream of neighbouring problems, one in each lane. Each starts from the solution before
// it and runs in single precision, which has twice the lanes. One evaluation in double precision,
// with no new Hessian, then usually settles it; the error bound decides whether it did.
#pragma once

#include "loss/near_solution.hpp"
#include "solver/certified.hpp"

namespace shtarkov {

// The rows of a design in both precisions, shared by all threads.
struct MixedRows {
  explicit MixedRows(const Design& design)
      : narrowed(design.entries, design.row(design.size)),
        singles{narrowed.data(), design.size, design.columns, design.counts},
        doubles(design),
        weights(design.weights) {}
  MixedRows(const MixedRows&) = delete;

  std::vector<float> narrowed;
  Rows<float> singles;
  Design doubles;
  WeightClass weights;
};

template <int D = dynamic>
class MixedSolver {
  // Twice the lanes, where their sums still fit in the registers.
  static constexpr bool doubled = D != dynamic && 2 * packed(D) + 4 <= vector_registers;
  using Singles = std::conditional_t<doubled, Pair<Pack<float>>, Pack<float>>;

 public:
  using Doubles = decltype(widen(Singles{}));

  struct Correction {
    Buffer<Singles, D> w;
    Singles multiplier{};
    explicit Correction(int dimension) : w(dimension) {}
  };

  struct Term {
    Doubles value;  // exp(-minimum)
    Doubles error;  // relative
  };

  MixedSolver(const MixedRows& rows, double tolerance)
      : rows_(rows),
        d_(rows.weights.dimension),
        tolerance_(tolerance),
        certified_(
            rows.doubles, (1 - rounding_share) * tolerance,
            std::max(rounding_share * tolerance, least_rounding * rows.doubles.total_count())),
        warm_up_(certified_.options()),
        few_rows_(!rows.doubles.counts && rows.doubles.size <= most_unblocked_rows),
        farthest_square_(float(std::pow(farthest_predictor / rows.doubles.largest_norm(), 2))),
        separated_term_(rows.weights.unbounded() ? std::exp(-binary_separation_level) : INFINITY),
        single_model_(rows.singles),
        stepping_model_(rows.singles, single_model_.labels.data()),
        settling_model_(rows.singles, rows.doubles, single_model_.labels.data()),
        single_(rows.weights),
        change_(d_),
        sums_(d_) {
    warm_up_.warm_up = true;
    warm_up_.max_evaluations = most_single_evaluations;
    constexpr double coarser = machine_epsilon<float> / machine_epsilon<double> / 8;
    warm_up_.noise *= coarser;
    warm_up_.curvature_error *= coarser;
    if (few_rows_) warm_up_.curvature_error = stepping_model_.curvature_error;
  }

  // Sets the labels of row t for the next solve. They start at zero.
  SHTARKOV_INLINE void relabel(Index t, const Doubles& labels) {
    const Doubles difference = labels - certified_.loss.labels[t];
    const Singles narrowed = narrow(difference);
    for (int j = 0; j < d_; ++j) {
      change_[j] += narrowed * rows_.singles.entries[t * d_ + j];
      sums_[j] += difference * rows_.doubles.entries[t * d_ + j];
    }
    single_model_.labels[t] = narrow(labels);
    certified_.loss.labels[t] = labels;
  }

  // The single-precision part of a solve. It aims for settle() or finish() to be within `looseness`
  // times the tolerance at their first evaluation.
  //
  // The start misses the solution by about a quadratic in the change of labels, which is the same
  // each time that one row flips, either way. `correction`, if given, remembers it for such a
  // change.
  SHTARKOV_INLINE void approach(double looseness = 1, Correction* correction = nullptr) {
    single_.follow(change_.data());
    for (int j = 0; j < d_; ++j) {
      change_[j] = single_.w[j];
      if (correction) single_.w[j] += correction->w[j];
    }
    const Singles multiplier = single_.multiplier;
    if (correction && rows_.weights.ball) {
      const Singles corrected = max(multiplier + correction->multiplier, multiplier / 2);
      single_.multiplier = select(multiplier > 0, corrected, multiplier);
    }
    // A step with the last labeling's Hessian often saves a second new one.
    if (d_ >= costliest_hessian && few_rows_ && !rows_.weights.ball)
      single_.step(stepping_model_, warm_up_, true);
    const bool near = warm_up(looseness);
    for (int j = 0; j < d_; ++j) {
      if (correction) correction->w[j] = near ? single_.w[j] - change_[j] : Singles{};
      change_[j] = Singles{};
    }
    if (correction && rows_.weights.ball)
      correction->multiplier = near ? single_.multiplier - multiplier : Singles{};
  }

  // In place of relabel() and approach(), for labelings that come with a start.
  SHTARKOV_INLINE void approach_from(const Singles* labels, const Singles* start,
                                     double looseness) {
    for (Index t = 0; t < rows_.doubles.size; ++t) {
      single_model_.labels[t] = labels[t];
      certified_.loss.labels[t] = widen(labels[t]);
    }
    recompute_sums();
    for (int j = 0; j < d_; ++j) single_.w[j] = start[j];
    warm_up(looseness);
  }

  // After approach(): one cheap evaluation, whatever error it leaves. Only for rows without counts,
  // and at most most_unblocked_rows of them.
  SHTARKOV_INLINE Term settle() {
    if (++settled_ % settles_between_sums == 0) recompute_sums();
    const auto result = single_.step(settling_model_, {}, true);
    Doubles square{}, held{}, linear{};
    for (int j = 0; j < d_; ++j) {
      const Doubles w = settling_model_.point[j];
      square += w * w;
      held += rows_.weights.metric[j] * (w * w);
      linear += sums_[j] * w;
    }
    // For a ball this is the Lagrangian, which forgives a w that is only near the boundary.
    const Doubles penalty = widen(single_.multiplier) / 2 * (held - rows_.weights.ball);
    const Doubles term = exp(linear - penalty) / settling_model_.normalizer;
    const Singles rounding = settling_model_.rounding(single_.inverse_size(), result.decrease);
    const Doubles error = widen(result.error + rounding + result.decrease * result.decrease);
    // Out of range the normalizer is garbage, and may be negative.
    const auto usable = settling_model_.in_range(square);
    const auto certain = (term > separated_term_) | !usable;
    const Doubles bound = select(certain, Doubles{}, error);
    return {select(certain, broadcast<Doubles>(1), term + term * widen(result.decrease)),
            select(usable & (bound <= largest_useful_error), bound, broadcast<Doubles>(INFINITY))};
  }

  // After approach() or settle(): the rest of the solve, to the tolerance, in double precision.
  __attribute__((noinline)) Minimum<Doubles> finish() {
    certified_.newton.adopt(single_);
    return certified_.solve(true);
  }

 private:
  static constexpr double rounding_share = 0.25;  // of the tolerance
  // For each row: less rounding than this is not worth a solve on the source.
  static constexpr double least_rounding = 1e-13;
  static constexpr double farthest_predictor = 200;  // single precision has no curvature past it
  // Enough to follow a tail to a float's rounding.
  static constexpr int most_single_evaluations = 30;
  // From these dimensions on, a Hessian costs about one pass over the rows, and two.
  static constexpr int costly_hessian = 6, costliest_hessian = 9;
  // A second step reuses the Hessian of a first that was no longer than this.
  static constexpr float longest_chord = 0.35f;
  static constexpr int most_plain_steps = 3;  // a good start needs one or two
  static constexpr unsigned failures_to_give_up = 8;
  static constexpr unsigned settles_between_sums = 64;  // keeps X'y within a few roundings

  // Returns whether plain steps were enough.
  SHTARKOV_INLINE bool warm_up(double looseness) {
    warm_up_.tolerance = looseness * tolerance_;
    // A Hessian that has all but vanished throws w to where rounding decides the loss.
    single_.restart(!(single_.squared_norm() <= farthest_square_));
    // Where plain steps keep failing, as among separable labelings, they are seldom tried.
    const bool tried =
        few_rows_ && (failures_ < failures_to_give_up || failures_ % failures_to_give_up == 0);
    const bool near = tried && step_near();
    failures_ = near ? 0 : failures_ + 1;
    if (!near) single_.solve(single_model_, warm_up_);
    return near;
  }

  // Plain Newton steps, for as long as they are too short to need a line search.
  SHTARKOV_INLINE bool step_near() {
    bool reuse_hessian = false;
    for (int step = 0; step < most_plain_steps; ++step) {
      const auto result = single_.step(stepping_model_, warm_up_, reuse_hessian);
      reuse_hessian =
          d_ >= costly_hessian && !reuse_hessian && all(result.largest_move <= longest_chord);
      if (!all(result.largest_move <= 1)) break;
      if (all(result.converged)) return true;
    }
    return false;
  }

  // Updates alone would let X'y drift.
  __attribute__((noinline)) void recompute_sums() {
    add_gradient<D, true>(rows_.doubles.entries, int(rows_.doubles.size), d_,
                          certified_.loss.labels.data(), sums_.data());
  }

  const MixedRows& rows_;
  Dimension<D> d_;
  double tolerance_;
  CertifiedSolver<Doubles, D> certified_;
  NewtonOptions warm_up_;
  bool few_rows_;
  float farthest_square_;
  double separated_term_;
  unsigned settled_ = 0, failures_ = 0;
  LaneModel<Singles, D> single_model_;
  SteppingModel<Singles, D> stepping_model_;
  SettlingModel<Singles, D> settling_model_;
  Newton<Singles, D> single_;
  Buffer<Singles, D> change_;  // of X'y since the last solve; within approach(), the start
  Buffer<Doubles, D> sums_;    // X'y
};

}  // namespace shtarkov

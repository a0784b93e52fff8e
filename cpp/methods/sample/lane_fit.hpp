// The penalized fit of one labeling in each lane, with as few Hessians as will do.
//
// Conjugate gradients do the descent, at two products with X a step. A Hessian then gives the same
// certificate as in a `LabelingFit`, or else a preconditioner for the next descent.
#pragma once

#include "methods/sample/lane_rows.hpp"

namespace shtarkov::sampling {

class LaneFit {
 public:
  using Diagonal = Lanes;  // the penalty is sum_j diagonal_j w_j^2 / 2

  struct Minimum {
    F value, error;
  };

  explicit LaneFit(const LaneRows& rows);

  Lanes ones;  // the labels
  Lanes w;
  Lanes z, spare;         // X w, and scratch of the same size
  Factor<F> factor;       // of the last Hessian plus a penalty
  double operations = 0;  // multiplications so far, as a measure of work

  // Starts from zero, for the lanes that are `wanted`. The others stay there.
  void begin(MaskOf<F> wanted);
  // Moves towards the minimum until about `gap` is left, and forms the Hessian there.
  void descend(const Diagonal& penalty, float gap);
  // Factors the Hessian plus the penalty, and sets `step` to Newton's. Returns its decrease.
  F newton_step(const Diagonal& penalty, Lanes& step);
  // After a descent. Where this fails, the error is above the tolerance.
  // A lane stops early, with no claim on its error, once its objective is under `enough`.
  Minimum minimize(const Diagonal& penalty, float tolerance, F enough);
  // The same for the least loss subject to sum_j metric_j w_j^2 <= 1. `multiplier` is a guess at
  // Lagrange's, and is updated.
  Minimum minimize_in_ball(const Diagonal& metric, float tolerance, F& multiplier);
  // What single precision can do to a difference of losses near w.
  F rounding() const;

  // A float cannot hold the loss of many rows, so all losses are given less that at the first
  // Hessian, block by block.
  F loss(Index first, int count, const F* predictors) const {
    return rows_.loss(first, count, predictors, ones.data()) - origins_[first / LaneRows::block];
  }
  double origin(int lane) const;

 private:
  struct Line {
    F slope, curvature;
  };

  void differentiate(F length);
  void form_hessian();
  F precondition(const Diagonal& penalty);
  F search(const Diagonal& penalty, F slope);
  Line line_at(F length);
  Minimum certify(const Diagonal& penalty);

  const LaneRows& rows_;
  int d_;
  MaskOf<F> wanted_{};
  bool has_hessian_ = false;
  float count_norm_;
  F loss_{}, trace_{};
  Lanes curvatures_, origins_, hessian_;
  Diagonal scaled_metric_;
  Lanes gradient_;  // of the loss
  Lanes downhill_, scaled_, last_downhill_, direction_;
};

}  // namespace shtarkov::sampling

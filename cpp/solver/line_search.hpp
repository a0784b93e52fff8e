// Chooses the next point of Newton's method in each lane: back along the last step where that
// failed, and on along the new one where it did not.
#pragma once

#include "linalg/factor.hpp"

namespace shtarkov {

template <class V, int D>
class LineSearch {
  using S = ScalarOf<V>;

 public:
  // What the solver found at the current point w.
  struct Trial {
    V value;   // of the objective
    V gap;     // the decrease that the new step predicts
    V stride;  // the most that the new step can change a linear predictor
    V extent;  // the most that a linear predictor can be
    MaskOf<V> converged;
  };

  explicit LineSearch(int dimension) : d_(dimension), base_(dimension), direction_(dimension) {}

  // A start far worse than w = 0 counts as a failed step from there, and is given up at once.
  SHTARKOV_INLINE void begin(double null_loss, double noise) {
    for (int j = 0; j < d_; ++j) base_[j] = direction_[j] = V{};
    base_value_ = broadcast<V>(1.25 * null_loss);
    gap_ = length_ = V{};
    boost_ = broadcast<V>(1);
    noise_ = S(noise);
  }

  // Moves w, except in the lanes that have converged. Returns the lanes that accepted the old w.
  SHTARKOV_INLINE MaskOf<V> advance(const Trial& trial, const V* step, V* w) {
    const V one = broadcast<V>(1), gain = base_value_ - trial.value;
    // Armijo's test, with room for the rounding of the loss and of the linear predictors. A
    // stretched step gets no such room, or it could cycle round a flat minimum.
    const V rounding = (16 * machine_epsilon<V> * base_value_ + noise_) *
                       (1 + min(trial.extent, broadcast<V>(1e9)));
    const V needed = S(1e-4) * length_ * gap_ - select(length_ > 1, V{}, rounding);
    const MaskOf<V> accepted = trial.converged | (gain >= needed);

    // A full step that gains more than predicted is running down an exponential tail. Every other
    // step is then stretched; the ones between restore the curved directions.
    const MaskOf<V> flat = (length_ == 1) & (gain >= S(1.2) * gap_) & (trial.gap >= S(0.1) * gap_);
    boost_ = select(flat, 3 * boost_, select(accepted, boost_, max(boost_ / 9, one)));
    // Far from the solution the Hessian can vanish; no step goes much beyond the size of w.
    const V onwards = min((30 + 2 * trial.extent) / trial.stride, select(flat, boost_, one));
    length_ = select(trial.converged, V{}, select(accepted, onwards, min(length_ * S(0.4), one)));

    base_value_ = select(accepted, trial.value, base_value_);
    gap_ = select(accepted, min(trial.gap, trial.value), gap_);
    for (int j = 0; j < d_; ++j) {
      base_[j] = select(accepted, w[j], base_[j]);
      direction_[j] = select(accepted, select(trial.converged, V{}, step[j]), direction_[j]);
      w[j] = base_[j] + length_ * direction_[j];
    }
    return accepted;
  }

 private:
  Dimension<D> d_;
  Buffer<V, D> base_, direction_;  // w = base + length * direction
  V base_value_{}, gap_{}, length_{}, boost_{};
  S noise_ = 0;
};

}  // namespace shtarkov

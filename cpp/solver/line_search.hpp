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
    V value;    // of the objective
    V gap;      // the decrease that the new step predicts
    V longest;  // the largest multiple of that step that may be taken
    V extent;   // the most that a linear predictor can be
    MaskOf<V> finished;
  };

  explicit LineSearch(int dimension) : d_(dimension), base_(dimension), direction_(dimension) {}

  // A start far worse than w = 0 counts as a failed step from there, and is given up at once.
  SHTARKOV_INLINE void begin(double null_loss, double noise) {
    for (int j = 0; j < d_; ++j) base_[j] = direction_[j] = V{};
    base_value_ = broadcast<V>(1.25 * null_loss);
    gap_ = length_ = V{};
    stretch_ = broadcast<V>(1);
    noise_ = S(noise);
  }

  // Moves w, except in the lanes that have finished. Returns the lanes that accepted the old w.
  SHTARKOV_INLINE MaskOf<V> advance(const Trial& trial, const V* step, V* w) {
    const V one = broadcast<V>(1), gain = base_value_ - trial.value;
    // Armijo's test, with room for the rounding of the loss and of the linear predictors. A
    // stretched step gets no such room, or it could cycle round a flat minimum, unless the whole
    // decrease is below the rounding of the loss.
    const V loss_rounding = 16 * machine_epsilon<V> * abs(base_value_);
    const V rounding =
        (loss_rounding + noise_) * (1 + min(trial.extent, broadcast<V>(largest_extent)));
    const MaskOf<V> unseen = gap_ <= loss_rounding;
    const V room = select(length_ > 1, select(unseen, loss_rounding, V{}), rounding);
    const MaskOf<V> accepted = trial.finished | (gain >= sufficient_share * length_ * gap_ - room);

    // A full step down an exponential tail gains 1.26 times the prediction, and leaves 1/e of it.
    // Every other step is then stretched; the ones between restore the curved directions.
    const MaskOf<V> in_tail =
        (length_ == 1) & (unseen | (gain >= S(1.2) * gap_)) & (trial.gap >= S(0.1) * gap_);
    stretch_ = select(in_tail, growth * stretch_,
                      select(accepted, stretch_, max(stretch_ / (growth * growth), one)));
    stretch_ = select(unseen, min(stretch_, broadcast<V>(largest_unseen_stretch)), stretch_);
    const V onwards = min(trial.longest, select(in_tail, stretch_, one));
    length_ = select(trial.finished, V{}, select(accepted, onwards, min(length_ * retreat, one)));

    base_value_ = select(accepted, trial.value, base_value_);
    gap_ = select(accepted, min(trial.gap, trial.value), gap_);
    for (int j = 0; j < d_; ++j) {
      base_[j] = select(accepted, w[j], base_[j]);
      direction_[j] = select(accepted, select(trial.finished, V{}, step[j]), direction_[j]);
      w[j] = base_[j] + length_ * direction_[j];
    }
    return accepted;
  }

 private:
  static constexpr S sufficient_share = 1e-4;    // of the predicted decrease, as is usual
  static constexpr S growth = 3, retreat = 0.4;  // of the length, after a success and a failure
  // A step that the loss cannot judge may pass a minimum by this many margins, which is soon
  // mended.
  static constexpr S largest_unseen_stretch = 6;
  static constexpr S largest_extent = 1e9;  // more room for rounding would let any step through

  Dimension<D> d_;
  Buffer<V, D> base_, direction_;  // w = base + length * direction
  V base_value_{}, gap_{}, length_{}, stretch_{};
  S noise_ = 0;
};

}  // namespace shtarkov

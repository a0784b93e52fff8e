// Starts for labelings whose weights are barely held. One flipped label then moves the solution
// far, and labelings differ widely in the steps that they need, so a pack would wait on its slowest
// lane. Here each labeling starts from zero, and those that need another step are packed together
// again.
#pragma once

#include "loss/near_solution.hpp"

namespace shtarkov {

// Labelings by their number within a run, each with its weights and the Newton steps taken so far.
template <int D>
class LabelingStack {
  using V = Pack<float>;

 public:
  struct Entries {
    V number, steps;
    Buffer<V, D> w;
  };

  explicit LabelingStack(int dimension) : d_(dimension), fields_((d_ + 2) * capacity) {}

  int size() const { return size_; }

  // There must be less than two packs on the stack.
  SHTARKOV_INLINE void push(const Entries& entries, MaskOf<V> chosen) {
    float* top = fields_.data() + size_;
    for (int j = 0; j < d_; ++j) store_chosen(top + j * capacity, chosen, entries.w[j]);
    store_chosen(top + d_ * capacity, chosen, entries.steps);
    size_ += store_chosen(top + (d_ + 1) * capacity, chosen, entries.number);
  }

  // Takes up to a pack, and returns the lanes that it filled. The others repeat the first.
  SHTARKOV_INLINE MaskOf<V> pop(Entries& entries) {
    const int taken = std::min(size_, lanes<V>);
    size_ -= taken;
    const MaskOf<V> filled = lane_numbers() < float(taken);
    const auto field = [&](int k) {
      const float* top = fields_.data() + k * capacity + size_;
      return select(filled, load<V>(top), *top - V{});
    };
    for (int j = 0; j < d_; ++j) entries.w[j] = field(j);
    entries.steps = field(d_);
    entries.number = field(d_ + 1);
    return filled;
  }

  static SHTARKOV_INLINE V lane_numbers() {
    return narrow(count_from(0), count_from(lanes<Pack<double>>));
  }

 private:
  static constexpr int capacity = 3 * lanes<V>;

  Dimension<D> d_;
  int size_ = 0;
  std::vector<float> fields_;
};

// For a penalty or for unbounded weights, on at most most_unblocked_rows rows without counts.
template <int D>
class ColdStarts {
  using V = Pack<float>;

 public:
  ColdStarts(const Rows<float>& rows, const WeightClass& weights)
      : labels(rows.size),
        rows_(rows),
        d_(rows.columns),
        model_(rows, labels.data()),
        factor_(d_),
        metric_(d_),
        gradient_(d_),
        at_{{}, {}, Buffer<V, D>(d_)},
        moving_(d_),
        near_(d_),
        far_(d_),
        separating_residual_(weights.unbounded() ? separating_residual : 0),
        largest_square_(float(std::pow(largest_predictor / rows.largest_norm(), 2))) {
    std::ranges::copy_n(weights.metric, d_, metric_.begin());
  }

  std::vector<V> labels;  // of the pack that next() has found
  const V* start() const { return at_.w.data(); }
  double separable = 0;  // how many labelings were shown to be so, and left out

  // Begins on the labelings from `first` on that differ from it in the first `bits` rows: at most
  // 24, and enough to fill a pack. Bit t is the label of row t.
  void begin(std::uint64_t first, int bits) {
    for (Index t = bits; t < rows_.size; ++t) labels[t] = broadcast<V>(double(first >> t & 1));
    bits_ = bits;
    begun_ = 0;
  }

  // Finds a pack of labelings with their starts, and returns the lanes that count; none at the end.
  MaskOf<V> next() {
    for (;;) {
      const bool all_begun = begun_ >> bits_;
      const int least = all_begun && moving_.size() == 0 ? 1 : lanes<V>;
      if (near_.size() >= least) return take(near_);
      if (far_.size() >= least) return take(far_);
      if (moving_.size() >= (all_begun ? 1 : lanes<V>)) {
        take_newton_step();
      } else if (!all_begun) {
        take_gradient_steps();
      } else {
        return MaskOf<V>{};
      }
    }
  }

 private:
  // Half the largest curvature, so the longest step that never overshoots by as much as it gains.
  static constexpr float assumed_curvature = 0.125f;
  static constexpr int gradient_steps = 3;
  // Newton's steps fall short where the curvature is falling, by more the more they gain.
  static constexpr float stretch_per_decrement = 0.5f, most_stretch = 1.5f;
  static constexpr float last_move = 1.2f;  // after a step no longer than this, one more will do
  static constexpr float most_steps = 7;    // a labeling that needs more is on its way to infinity
  // Every margin is then above 0.04, which is far above its rounding at such predictors.
  static constexpr float separating_residual = 0.49f, largest_predictor = 200;

  SHTARKOV_INLINE void set_labels() {
    using Integers = MaskOf<V>;
    const Integers number = __builtin_convertvector(at_.number, Integers);
    for (int t = 0; t < bits_; ++t) labels[t] = __builtin_convertvector(number >> t & 1, V);
  }

  SHTARKOV_INLINE MaskOf<V> take(LabelingStack<D>& stack) {
    const MaskOf<V> filled = stack.pop(at_);
    set_labels();
    return filled;
  }

  // Leaves the objective's gradient, and returns the live lanes that w does not separate.
  SHTARKOV_INLINE MaskOf<V> evaluate(MaskOf<V> live, V* hessian) {
    model_.evaluate(at_.w.data(), gradient_.data(), hessian);
    V square{};
    for (int j = 0; j < d_; ++j) {
      gradient_[j] += metric_[j] * at_.w[j];
      square += at_.w[j] * at_.w[j];
    }
    const MaskOf<V> separated =
        live & (model_.largest_residual() < separating_residual_) & (square <= largest_square_);
    separable += quick_sum(select(separated, broadcast<V>(1), V{}));
    return live & ~separated;
  }

  void take_gradient_steps() {
    at_.number = LabelingStack<D>::lane_numbers() + float(begun_);
    at_.steps = V{};
    begun_ += lanes<V>;
    set_labels();
    V residuals[most_unblocked_rows];
    for (Index t = 0; t < rows_.size; ++t) residuals[t] = labels[t] - 0.5f;
    add_gradient<D, true>(rows_.entries, int(rows_.size), d_, residuals, at_.w.data());
    for (int j = 0; j < d_; ++j) at_.w[j] *= 1 / (assumed_curvature + metric_[j]);
    MaskOf<V> live = ~MaskOf<V>{};
    for (int step = 0; step < gradient_steps && any(live); ++step) {
      live = evaluate(live, nullptr);
      for (int j = 0; j < d_; ++j)
        at_.w[j] -= gradient_[j] * (1 / (assumed_curvature + metric_[j]));
    }
    moving_.push(at_, live);
  }

  void take_newton_step() {
    const MaskOf<V> live = evaluate(take(moving_), factor_.entries.data());
    for (int j = 0; j < d_; ++j) factor_.entries[packed(j, j)] += metric_[j];
    factor_.decompose(broadcast<V>(model_.curvature_error));
    const V decrement = sqrt(factor_.solve(gradient_.data()));
    const V stretch = min(1 + stretch_per_decrement * decrement, broadcast<V>(most_stretch));
    V square{};
    for (int j = 0; j < d_; ++j) {
      at_.w[j] -= stretch * gradient_[j];
      square += gradient_[j] * gradient_[j];
    }
    const MaskOf<V> near = float(model_.self_concordance()) * sqrt(square) <= last_move;
    const MaskOf<V> far = (at_.steps += 1) >= most_steps;
    near_.push(at_, live & near);
    far_.push(at_, live & ~near & far);
    moving_.push(at_, live & ~near & ~far);
  }

  const Rows<float>& rows_;
  Dimension<D> d_;
  SteppingModel<V, D> model_;
  Factor<V, D> factor_;
  Buffer<float, D> metric_;
  Buffer<V, D> gradient_;
  typename LabelingStack<D>::Entries at_;
  LabelingStack<D> moving_, near_, far_;
  float separating_residual_, largest_square_;
  int bits_ = 0, begun_ = 0;
};

}  // namespace shtarkov

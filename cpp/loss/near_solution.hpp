// Two shortcuts through the logistic loss of a few dozen rows, for starts that are already near the
// solution. Both take the odds e^z as they come, which is cheaper than LaneModel's care for
// cancellation and overflow, and both leave the gradient in single precision. Neither returns the
// loss, so they serve only for single steps of the solver.
#pragma once

#include "loss/lane_model.hpp"

namespace shtarkov {

inline constexpr int most_unblocked_rows = 64;

// The gradient and the Hessian.
template <class Singles, int D>
class SteppingModel {
 public:
  SteppingModel(const Rows<float>& rows, const Singles* labels)
      : rows_(rows), d_(rows.columns), labels_(labels), largest_row_norm_(rows.largest_norm()) {
    const bool tabulated =
        rows.size <= most_unblocked_rows &&
        (always_tabulated || (pack_bytes > 16 && rows.size * packed(d_) <= most_products));
    for (Index t = 0; tabulated && t < rows.size; ++t) {
      const float* x = rows.row(t);
      for (int i = 0; i < d_; ++i) {
        for (int j = 0; j <= i; ++j) products_.push_back(x[i] * x[j]);
      }
    }
  }

  // The absolute error of each row's curvature.
  static constexpr float curvature_error = 3e-7f;

  double self_concordance() const { return largest_row_norm_; }
  double null_loss() const { return double(rows_.size) * std::numbers::ln2; }

  SHTARKOV_INLINE Singles evaluate(const Singles* w, Singles* gradient, Singles* hessian) {
    const int d = d_, size = int(rows_.size);
    predict_rows<D>(rows_.entries, size, d, w, slope_);
    transform_rows(slope_, size, slope_, []<class V>(V z) __attribute__((always_inline)) {
      return exp_in_range<V, true>(
          exp_saturates ? z : min(max(z, broadcast<V>(-40)), broadcast<V>(40)));
    });
    for (int t = 0; t < size; ++t) {
      const Singles zero_chance = 1 / (1 + slope_[t]);
      curvature_[t] = zero_chance - zero_chance * zero_chance;
      slope_[t] = (1 - labels_[t]) - zero_chance;
    }
    add_gradient<D, true>(rows_.entries, size, d, slope_, gradient);
    if (!hessian) return broadcast<Singles>(null_loss());
    if constexpr (always_tabulated) {
      add_gradient<packed(D), true>(products_.data(), size, packed(D), curvature_, hessian);
    } else if (!products_.empty()) {
      add_gradient<dynamic, true>(products_.data(), size, int(packed(d)), curvature_, hessian);
    } else {
      add_hessian<D, true>(rows_.entries, size, d, curvature_, hessian);
    }
    return broadcast<Singles>(null_loss());
  }

  // The largest |p - y| at the last evaluation.
  SHTARKOV_INLINE Singles largest_residual() const {
    Singles largest{};
    for (Index t = 0; t < rows_.size; ++t) largest = max(largest, abs(slope_[t]));
    return largest;
  }

 private:
  // A table of x_t x_t' saves multiplications: where the whole Hessian fits in the registers, or
  // where the table fits in the first cache and a load can fill a pack with one of its entries.
  static constexpr Index most_products = 6000;
  static constexpr bool always_tabulated =
      D != dynamic && packed(D) * int(sizeof(Singles)) / pack_bytes + 4 <= vector_registers;

  const Rows<float>& rows_;
  std::vector<float> products_;
  Dimension<D> d_;
  const Singles* labels_;
  double largest_row_norm_;
  Singles slope_[most_unblocked_rows], curvature_[most_unblocked_rows];
};

// The loss in double precision, with no Hessian. The gradient only enters the minimum squared, so
// single precision serves for it.
template <class Singles, int D>
class SettlingModel {
  using Doubles = decltype(widen(Singles{}));

 public:
  SettlingModel(const Rows<float>& singles, const Rows<double>& doubles, const Singles* labels)
      : point(doubles.columns),
        singles_(singles),
        doubles_(doubles),
        d_(doubles.columns),
        labels_(labels),
        largest_row_norm_(doubles.largest_norm()) {}

  Buffer<Doubles, D> point;  // w at the last evaluation
  Doubles normalizer;        // prod_t (1 + exp(x_t.w)) there

  double self_concordance() const { return largest_row_norm_; }
  double null_loss() const { return double(doubles_.size) * std::numbers::ln2; }

  // Is the product of the odds finite at this |w|^2? With orthonormal columns, the linear
  // predictors add up to at most |w| sqrt(T).
  SHTARKOV_INLINE auto in_range(Doubles square) const {
    return square * double(doubles_.size) < largest_exponent * largest_exponent;
  }

  // What the roundings of this model can add to the error of a solve, given the trace of H^-1.
  SHTARKOV_INLINE Singles rounding(Singles inverse_size, Singles decrease) const {
    const float size = float(doubles_.size);
    const Singles noise = squared_slope_error * size * inverse_size;
    return sqrt(2 * decrease * noise) + noise + odds_error * size;
  }

  SHTARKOV_INLINE Singles evaluate(const Singles* w, Singles* gradient, Singles*) {
    const int d = d_, size = int(doubles_.size);
    for (int j = 0; j < d; ++j) point[j] = widen(w[j]);
    predict_rows<D>(doubles_.entries, size, d, point.data(), odds_);
    transform_rows(odds_, size, odds_, []<class V>(V z) __attribute__((always_inline)) {
      return exp_in_range<V, true>(z);
    });
    Doubles product = broadcast<Doubles>(1);
    for (int t = 0; t < size; ++t) {
      const Doubles inverse_chance = 1 + odds_[t];
      product *= inverse_chance;
      slope_[t] = (1 - labels_[t]) - 1 / narrow(inverse_chance);
    }
    normalizer = product;
    add_gradient<D, true>(singles_.entries, size, d, slope_, gradient);
    return broadcast<Singles>(null_loss());
  }

 private:
  static constexpr double largest_exponent = 650;       // with 64 rows' log 2, still below 709
  static constexpr float squared_slope_error = 3e-14f;  // of a slope in single precision
  static constexpr float odds_error = 3e-12f;           // relative, of the short exponential

  const Rows<float>& singles_;
  const Rows<double>& doubles_;
  Dimension<D> d_;
  const Singles* labels_;
  double largest_row_norm_;
  Singles slope_[most_unblocked_rows];
  Doubles odds_[most_unblocked_rows];
};

}  // namespace shtarkov

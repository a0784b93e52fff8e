// The logistic loss of one set of rows under many labelings, one labeling in each lane.
#pragma once

#include "data/rows.hpp"
#include "linalg/row_sums.hpp"
#include "loss/loss.hpp"
#include "simd/math.hpp"

namespace shtarkov {

// One row's part in the loss at the linear predictor z, for the label y:
//   loss = log1p(tail) + excess z,  slope = p - y,  curvature = p (1 - p).
// Each is built from the smaller of p and 1 - p, so none cancels when the row is fitted well.
template <class V>
struct RowTerms {
  V tail;    // exp(-|z|)
  V excess;  // count * [z >= 0] - y
  V slope;
  V curvature;

  // `y` is the number of ones among `count` copies of the row.
  SHTARKOV_INLINE RowTerms(V z, V y, ScalarOf<V> count = 1) : RowTerms(z, tail_of(z), y, count) {}

  SHTARKOV_INLINE RowTerms(V z, V tail, V y, ScalarOf<V> count) : tail(tail) {
    const V larger = 1 / (1 + tail);
    const V smaller = count * tail * larger;
    const auto positive = z >= 0;
    excess = select(positive, count - V{}, V{}) - y;
    slope = excess - select(positive, smaller, -smaller);
    curvature = smaller * larger;
  }

  // The cut-off keeps the products that follow clear of slow subnormal numbers.
  static SHTARKOV_INLINE V tail_of(V z) {
    return exp_in_range(max(negative_abs(z), broadcast<V>(is_single<V> ? -36 : -200)));
  }
};

template <class V, int D = dynamic>
class LaneModel {
  using S = ScalarOf<V>;

 public:
  explicit LaneModel(const Rows<S>& rows)
      : labels(rows.size),
        rows_(rows),
        d_(rows.columns),
        largest_row_norm_(rows.largest_norm()),
        total_count_(rows.total_count()) {}

  // For each row its label, 0 or 1; with counts, its number of ones.
  std::vector<V> labels;

  double self_concordance() const { return largest_row_norm_; }
  double null_loss() const { return total_count_ * std::numbers::ln2; }
  double separation_level() const { return binary_separation_level; }  // counts are whole

  V evaluate(const V* w, V* gradient, V* hessian) {
    const int d = d_;
    for (int j = 0; j < d; ++j) gradient[j] = V{};
    for (Index k = 0; hessian && k < packed(d); ++k) hessian[k] = V{};
    V loss{};
    for (Index first = 0; first < rows_.size; first += block) {
      if (first % (64 * block) == block) throw_if_stopped();
      const int count = int(std::min<Index>(block, rows_.size - first));
      predict_rows<D>(rows_.entries + first * d, count, d, w, slope_);
      loss += rows_.counts ? repeated_rows_loss(first, count) : single_rows_loss(first, count);
      add_rows(first, count, slope_, curvature_, gradient, hessian);
    }
    return loss;
  }

  // Rows taken at a time: their terms stay in cache, and 2^block fits in a float.
  static constexpr int block = 64;

  // Adds one block of rows, with the caller's own terms, to a gradient and, if given, a Hessian.
  void add_rows(Index first, int count, const V* slope, const V* curvature, V* gradient,
                V* hessian) {
    const S* x = rows_.entries + first * d_;
    add_gradient<D>(x, count, d_, slope, gradient);
    if (hessian) add_hessian<D>(x, count, d_, curvature, hessian);
  }

 private:
  // These two find the linear predictors in slope_, and leave the terms of each row.
  SHTARKOV_INLINE V single_rows_loss(Index first, int count) {
    const V* y = labels.data() + first;
    V linear{}, product{};  // product = prod (1 + tail) - 1: one logarithm serves the block
    transform_rows(slope_, count, curvature_, []<class W>(W z) __attribute__((always_inline)) {
      return RowTerms<W>::tail_of(z);
    });
    for (int t = 0; t < count; ++t) {
      const V z = slope_[t];
      const RowTerms<V> terms(z, curvature_[t], y[t], 1);
      linear += terms.excess * z;
      product = product * (1 + terms.tail) + terms.tail;
      slope_[t] = terms.slope;
      curvature_[t] = terms.curvature;
    }
    return linear + log1p(product);
  }

  __attribute__((noinline)) V repeated_rows_loss(Index first, int count) {
    V loss{};
    for (int t = 0; t < count; ++t) {
      const V z = slope_[t];
      const S copies = S(rows_.counts[first + t]);
      const RowTerms<V> terms(z, labels[first + t], copies);
      loss += terms.excess * z + copies * log1p(terms.tail);
      slope_[t] = terms.slope;
      curvature_[t] = terms.curvature;
    }
    return loss;
  }

  Rows<S> rows_;
  Dimension<D> d_;
  double largest_row_norm_, total_count_;
  V slope_[block], curvature_[block];
};

}  // namespace shtarkov

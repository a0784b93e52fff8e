// The binary loss with a certificate for its minimum: the gap to a point of the dual problem.
//
// Give each row any chance c_t, and let g = sum_t (c_t - y_t) x_t. With p_t the chances at w,
//   objective(w) - minimum <= sum_t KL(c_t || p_t) + g.w + penalty(w) + penalty*(-g),
// where penalty* is the convex conjugate. For a free coordinate it is infinite unless g_j = 0. The
// chances that Newton's step predicts, kept within [0, 1], make the gap small near the infimum,
// even where that lies at infinity or the rows differ in scale.
#pragma once

#include "data/design.hpp"
#include "loss/lane_model.hpp"

namespace shtarkov {

// How far the rows can be trusted.
struct RowAccuracy {
  // The relative error of the rows and of their sums: entry by entry if `entrywise`, and otherwise
  // relative to each row's largest entry.
  double rounding;
  bool entrywise;
  // In this many leading coordinates, a g_j that a relative change of `resolution` in the rows
  // could cancel counts as zero. Rows that tie but for rounding then stay tied.
  int tied_coordinates;
  double resolution = tie_resolution;
  // What such a g_j is worth at w counts as rounding, or with this, as a gap that is yet to close.
  bool closes_ties = false;
};

template <class V, int D = dynamic>
class CertifiedLoss : public LaneModel<V, D> {
 public:
  CertifiedLoss(const Design& design, const RowAccuracy& accuracy)
      : LaneModel<V, D>(design),
        design_(design),
        accuracy_(accuracy),
        d_(design.columns),
        label_error_(d_),
        least_entry_(d_),
        gradient_(d_),
        magnitude_(d_) {
    std::ranges::fill(least_entry_, 1.0);
    for (Index t = 0; t < design.size; ++t) {
      if (design.row(t)[0] == 0 && largest_entry(t) == 0)
        zero_rows_loss_ += design.count(t) * std::numbers::ln2;
      for (int j = 0; (accuracy.entrywise || design.label_errors) && j < d_; ++j) {
        const double entry = std::abs(design.row(t)[j]);
        if (entry > 0 && accuracy.entrywise) {
          least_entry_[j] = std::min(least_entry_[j], entry / largest_entry(t));
        }
        if (design.label_errors) label_error_[j] += design.label_errors[t] * entry;
      }
    }
  }

  // Improves on the solver's own bound at w, if that is `wanted`. Rows known entry by entry may
  // differ in scale by any factor, so for them only the duality gap is used.
  SHTARKOV_INLINE Certificate<V> certify(const V* w, const V* step, V value, V bound, bool wanted) {
    if (accuracy_.entrywise) return duality_gap(w, step, value);
    // Each row's residual is at most its loss.
    V square{}, rounding{};
    for (int j = 0; j < d_; ++j) square += w[j] * w[j], rounding += label_error_[j] * abs(w[j]);
    rounding += accuracy_.rounding * this->self_concordance() * sqrt(square) * abs(value);
    if (!wanted) return {bound, rounding};
    const Certificate<V> dual = duality_gap(w, step, value);
    const MaskOf<V> better = dual.error < bound;
    return {select(better, dual.error, bound), select(better, dual.rounding, rounding)};
  }

 private:
  // Past this margin a row's loss is lost in the rounding of the others'.
  static constexpr double fitted_margin = 36;

  double largest_entry(Index t) const {
    double largest = 0;
    for (int j = 0; j < d_; ++j) largest = std::max(largest, std::abs(design_.row(t)[j]));
    return largest;
  }

  __attribute__((noinline)) Certificate<V> duality_gap(const V* w, const V* step, V value) {
    const V zero{}, infinity = broadcast<V>(INFINITY);
    for (int j = 0; j < d_; ++j) gradient_[j] = magnitude_[j] = zero;
    V gap{}, row_magnitude{}, overshoot{};
    for (Index t = 0; t < design_.size; ++t) {
      const double* x = design_.row(t);
      V z{}, move{};
      for (int j = 0; j < d_; ++j) z += x[j] * w[j], move += x[j] * step[j];
      const double count = design_.count(t);
      const RowTerms<V> terms(z, this->labels[t], count);
      const MaskOf<V> positive = z >= 0;
      // The smaller of the two expected counts, and its change.
      const V smaller = terms.curvature * (1 + terms.tail), inwards = select(positive, -move, move);
      const V change = min(max(terms.curvature * inwards, -smaller), count - smaller);
      gap += change * change / terms.curvature;  // chi-square, which bounds KL
      const V residual = terms.excess + select(positive, -(smaller + change), smaller + change);
      for (int j = 0; j < d_; ++j) gradient_[j] += residual * x[j];
      // The residuals of a row's ones and zeros cancel, and their rounding does not.
      const V uncancelled = abs(terms.excess) + (smaller + change);
      row_magnitude += uncancelled * largest_entry(t);
      if (!accuracy_.entrywise) continue;
      for (int j = 0; j < d_; ++j) magnitude_[j] += uncancelled * std::abs(x[j]);
      overshoot = max(overshoot_of(abs(z), inwards, terms.excess == 0), overshoot);
    }

    const WeightClass& weights = design_.weights;
    V rounding{}, support{}, passed_on{};
    for (int j = 0; j < d_; ++j) {
      const double metric = weights.metric[j];
      const V magnitude = accuracy_.entrywise ? magnitude_[j] : row_magnitude;
      const V unknown = accuracy_.rounding * magnitude + label_error_[j];
      const V residual = abs(weights.ball ? gradient_[j] : gradient_[j] + metric * w[j]);
      // A zero is resolved as finely as the least entry of its column.
      const V resolved = accuracy_.resolution * max(magnitude, least_entry_[j] * row_magnitude);
      const MaskOf<V> tied =
          residual <= (j < accuracy_.tied_coordinates ? resolved + unknown : -infinity);
      rounding += unknown * abs(w[j]);
      (accuracy_.closes_ties ? gap : rounding) += select(tied, residual, zero) * abs(w[j]);
      // A lone intercept's residual is cancelled by moving every chance, which the others then
      // feel.
      const V spread = accuracy_.entrywise
                           ? magnitude / max(magnitude_[0], broadcast<V>(negligible<V>))
                           : broadcast<V>(this->self_concordance() / design_.row(0)[0]);
      const V most = residual + unknown +
                     (j > 0 && accuracy_.tied_coordinates == 1 ? passed_on * spread : zero);
      if (j == 0) passed_on = most;
      const V conjugate = select(tied, zero, metric > 0 ? most * most / metric : infinity);
      if (weights.ball) support += conjugate, gap += select(tied, zero, gradient_[j] * w[j]);
      if (!weights.ball) gap += conjugate / 2;
    }
    // Where every row but the zero ones is fitted, the labels themselves are a better dual point.
    return {min(abs(gap + sqrt(support)), abs(value - zero_rows_loss_)), rounding,
            select(overshoot > 0, 1 / overshoot, infinity)};
  }

  // A row's move over the most that a step may move it. A row fitted well may go outwards freely,
  // but comes in only to where it begins to count: the other rows may need a step 1e13 times
  // longer.
  static SHTARKOV_INLINE V overshoot_of(V margin, V inwards, MaskOf<V> on_its_side) {
    const V allowed = trusted_move + 2 * margin;
    const V far_allowed = max(margin - (fitted_margin - trusted_move), broadcast<V>(trusted_move));
    return select(on_its_side & (margin > fitted_margin / 2), inwards / far_allowed,
                  abs(inwards) / allowed);
  }

  Design design_;
  RowAccuracy accuracy_;
  Dimension<D> d_;
  double zero_rows_loss_ = 0;
  Buffer<double, D> label_error_;  // of each g_j
  Buffer<double, D> least_entry_;  // nonzero, relative to its row's largest
  Buffer<V, D> gradient_;
  Buffer<V, D> magnitude_;  // of the terms that g_j sums
};

}  // namespace shtarkov

// Cheap points for the evidence, a pack of them at a time.
//
// The posterior has walls where rows would change sides, and most of a Gaussian's points fall
// behind one. A point that the determinant of g is spent on is therefore picked from many, by the
// ratio P(y | w) Normal(w) / K(w), in which a component's summary stands in for g.
#pragma once

#include "linalg/row_sums.hpp"
#include "methods/sample/posterior.hpp"

namespace shtarkov::sampling {

class Screening {
 public:
  Screening(const Columns& columns, const Labels& labels)
      : columns_(columns), labels_(labels), d_(columns.dimension), points_(d_), offsets_(d_) {}

  // Draws `count` points from the posterior, and sets w to one of them, picked by its ratio. If
  // `keeps`, w comes in as one of the points and stays. Returns the log of the mean ratio over w's.
  double pick(const Posterior& posterior, const Gaussian& summary, int count, bool keeps,
              Streams& random, Vector& w) {
    Reservoir reservoir;
    double log_own = 0;
    for (int first = 0; first < count; first += width) {
      const bool has_given = keeps && first == 0;
      const V log_ratios =
          draw(posterior, has_given ? &w : nullptr, random) - penalty(summary) - loss();
      const double largest = max_lane(log_ratios);
      const V ratios = exp(log_ratios - largest);
      if (has_given) log_own = log_ratios[0];
      if (!reservoir.keeps(largest + std::log(quick_sum(ratios)), random) || keeps) continue;
      int lane = 0;
      for (double level = quick_sum(ratios) * random.single.uniform();
           lane + 1 < width && (level -= ratios[lane]) > 0;)
        ++lane;
      for (int j = 0; j < d_; ++j) w.at(j) = points_[j][lane];
      log_own = log_ratios[lane];
    }
    return reservoir.log_total - std::log(double(packs_for(count) * width)) - log_own;
  }

 private:
  // The product of this many factors 1 + exp(-|z|) cannot overflow.
  static constexpr int block = 120;

  // Fills points_, with `given` in the first lane. Returns -log K, but for a constant.
  V draw(const Posterior& posterior, const Vector* given, Streams& random) {
    const Matrix& root = posterior.root.entries;
    const auto is_given = count_from(0) == (given ? 0 : -1);
    V square{};
    for (int i = d_ - 1; i >= 0; --i) {
      const V later = row_product(root, i, i + 1);
      const double own = given ? given->at(i) - posterior.mean.at(i) : 0;
      const V standard = select(is_given, later + root.at(i, i) * own, random.packs.normal());
      offsets_[i] = select(is_given, broadcast<V>(own), (standard - later) * (1 / root.at(i, i)));
      points_[i] = offsets_[i] + posterior.mean.at(i);
      square += standard * standard;
    }
    return square / 2;
  }

  V penalty(const Gaussian& summary) {
    for (int j = 0; j < d_; ++j) offsets_[j] = points_[j] - summary.centre.at(j);
    V square{};
    for (int i = 0; i < d_; ++i) {
      const V standard = row_product(summary.precision.root.entries, i, i);
      square += standard * standard;
    }
    return square / 2;
  }

  // Row i of the matrix times offsets_, over the columns from `first`.
  SHTARKOV_INLINE V row_product(const Matrix& matrix, int i, int first) const {
    V even{}, odd{};
    int j = d_ - 1;
    for (; j > first; j -= 2)
      even += matrix.at(i, j) * offsets_[j], odd += matrix.at(i, j - 1) * offsets_[j - 1];
    return even + (j == first ? odd + matrix.at(i, j) * offsets_[j] : odd);
  }

  V loss() const {
    throw_if_stopped();
    V losses{}, z[block];
    for (Index first = 0; first < columns_.size; first += block) {
      const int count = int(std::min<Index>(block, columns_.size - first));
      predict_rows<dynamic>(columns_.rows.row(first), count, d_, points_.data(), z);
      V product = broadcast<V>(1);
      for (int t = 0; t < count; ++t) {
        const double copies = labels_.counts.at(first + t), ones = labels_.ones.at(first + t);
        const V tail = exp_in_range<V, true>(max(negative_abs(z[t]), broadcast<V>(-300)));
        losses += max((copies - ones) * z[t], -ones * z[t]);
        if (copies == 1) {
          product += product * tail;
        } else {
          losses += copies * log1p(tail);
        }
      }
      losses += log(product);
    }
    return losses;
  }

  const Columns& columns_;
  const Labels& labels_;
  int d_;
  std::vector<V> points_, offsets_;  // a point in each lane
};

}  // namespace shtarkov::sampling

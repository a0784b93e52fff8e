// Weighted draws from the prior g, one in each lane.
//
// Multiplied out, crowd(w)^power is a sum over sequences of rows, and each term is a Gaussian that
// has observed those rows to be near the boundary. The rows are picked one at a time, each in
// proportion to its term, with a Kalman update between picks.
#pragma once

#include "methods/sample/products.hpp"
#include "methods/sample/sample.hpp"
#include "simd/random.hpp"

namespace shtarkov {

template <class V>
V log_fence(const Prior& prior, const V* w, int dimension) {
  using S = ScalarOf<V>;
  if (prior.softness == 0) return V{};
  V square{};
  for (int j = 0; j < dimension; ++j) square += S(prior.metric[j]) * w[j] * w[j];
  return -softplus((square - 1) / S(prior.softness) - 2);
}

template <class V>
class PriorSampler {
  using S = ScalarOf<V>;
  // A running sum is kept after each run of this many rows.
  static constexpr int run = 8;

 public:
  PriorSampler(const Rows<S>& rows, const Prior& prior)
      : rows_(rows),
        prior_(prior),
        d_(rows.columns),
        inverse_width_(S(1 / prior.width)),
        picked_(Index(prior.power) * d_),
        gains_(picked_.size()),
        scales_(prior.power),
        candidate_(d_),
        attempt_(d_),
        running_((rows.size + run - 1) / run),
        first_variance_(prior.power > 0 ? rows.size : 0) {
    for (std::size_t t = 0; t < first_variance_.size(); ++t) {
      const S* x = rows.entries + t * d_;
      for (int j = 0; j < d_; ++j) first_variance_[t] += x[j] * x[j] / S(prior.precision[j]);
    }
  }

  // Draws w. Returns the log of a weight whose mean is the integral of g over that of its Gaussian
  // factor. `variance` is scratch for one value a row: the variance of z_t.w given the picks.
  V draw(int candidates, Random<V>& random, V* w, V* variance) {
    return keep_one(candidates, random, w, candidate_.data(), [&](V* candidate) {
      V log_weight{};
      for (int step = 0; step < prior_.power; ++step) {
        const V total = weigh_rows(step, variance);
        log_weight += log(total);
        pick(step, total * random.uniform(), variance);
        find_gain(step);
      }
      // Given the picks, a new w costs no pass over the rows.
      const int attempts =
          prior_.softness > 0 ? int(std::clamp<Index>(rows_.size / 32, 16, 512)) : 1;
      return log_weight + keep_one(attempts, random, candidate, attempt_.data(), [&](V* attempt) {
               draw_given_picks(random, attempt);
               return log_fence(prior_, attempt, d_);
             });
    });
  }

 private:
  // Keeps one of `count` weighted draws in proportion to its weight. Returns their log mean weight.
  template <class Draw>
  V keep_one(int count, Random<V>& random, V* kept, V* scratch, Draw draw) const {
    V log_total = broadcast<V>(-1e30);
    for (int i = 0; i < count; ++i) {
      const V log_weight = draw(scratch);
      const MaskOf<V> chosen = random.uniform() <= expit(log_weight - log_total);
      for (int j = 0; j < d_; ++j) kept[j] = select(chosen, scratch[j], kept[j]);
      log_total = max(log_total, log_weight) + softplus(-abs(log_weight - log_total));
    }
    return log_total - S(std::log(count));
  }

  // The mean of row t's term in crowd(w).
  template <class T>
  SHTARKOV_INLINE T term(Index t, T variance) const {
    return S(prior_.influence[t]) / sqrt(1 + variance * inverse_width_);
  }

  // Brings the variances up to date, and sums the terms.
  V weigh_rows(int step, V* variance) {
    V total = broadcast<V>(1);
    const auto add = [&](Index t, V left) {
      variance[t] = left;
      running_[std::size_t(t) / run] = total += term(t, left);
    };
    for_each_block<V>(rows_, [&](Index first, int count) {
      if (step == 0) {
        for (Index t = first; t < first + count; ++t) add(t, broadcast<V>(first_variance_[t]));
      } else {
        for_each_product(rows_, first, count, &gains_[(step - 1) * d_],
                         [&](Index t, V z) { add(t, max(variance[t] - z * z, V{})); });
      }
    });
    return total;
  }

  // The row at which the running sum of terms passes `level`; zeros for crowd's constant term.
  void pick(int step, V level, const V* variance) {
    V* picked = &picked_[step * d_];
    std::fill_n(picked, d_, V{});
    for (int lane = 0; lane < lanes<V>; ++lane) {
      if (level[lane] <= 1) continue;
      const auto before = [&](const V& sum) { return sum[lane] < level[lane]; };
      const Index found =
          std::partition_point(running_.begin(), running_.end() - 1, before) - running_.begin();
      S left = level[lane] - (found > 0 ? running_[found - 1][lane] : 1);
      Index t = found * run;
      const Index last = std::min(t + run, rows_.size) - 1;
      while (t < last && (left -= term(t, S(variance[t][lane]))) > 0) ++t;
      for (int j = 0; j < d_; ++j) picked[j][lane] = rows_.entries[t * d_ + j];
    }
  }

  // Observing 0 = picked.w + sqrt(width) noise takes gain gain' from the covariance.
  void find_gain(int step) {
    V* gain = &gains_[step * d_];
    for (int j = 0; j < d_; ++j) gain[j] = picked_[step * d_ + j] / S(prior_.precision[j]);
    for (const V* earlier = gains_.data(); earlier != gain; earlier += d_) {
      const V along = dot_picked(step, earlier);
      for (int j = 0; j < d_; ++j) gain[j] -= along * earlier[j];
    }
    scales_[step] = 1 / sqrt(S(prior_.width) + max(dot_picked(step, gain), V{}));
    for (int j = 0; j < d_; ++j) gain[j] *= scales_[step];
  }

  void draw_given_picks(Random<V>& random, V* w) const {
    for (int j = 0; j < d_; ++j) w[j] = random.normal() / S(std::sqrt(prior_.precision[j]));
    for (int step = 0; step < prior_.power; ++step) {
      const V seen = dot_picked(step, w) + S(std::sqrt(prior_.width)) * random.normal();
      for (int j = 0; j < d_; ++j) w[j] -= seen * scales_[step] * gains_[step * d_ + j];
    }
  }

  V dot_picked(int step, const V* vector) const {
    return std::inner_product(vector, vector + d_, &picked_[step * d_], V{});
  }

  const Rows<S>& rows_;
  Prior prior_;
  int d_;
  S inverse_width_;
  std::vector<V> picked_, gains_, scales_;  // for each step
  std::vector<V> candidate_, attempt_, running_;
  std::vector<S> first_variance_;
};

}  // namespace shtarkov

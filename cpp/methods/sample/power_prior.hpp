// A prior that costs one product with X to evaluate, where a `Component` costs a Hessian:
//
//   g(w) = Normal(w; 0, Lambda^-1) B(w)^power,  B(w) = 1 + sum_t c_t exp(-(x_t.w)^2 / (2 width)),
//
// for a diagonal Lambda. B counts the rows near the boundary, and its power stands in for Jeffreys'
// factor. Multiplied out, it is a sum over sequences of rows, and each term is a Gaussian that has
// observed those rows to lie near the boundary. For a ball, a third factor fades g out beyond it.
#pragma once

#include "methods/sample/lane_rows.hpp"
#include "simd/random.hpp"

namespace shtarkov::sampling {

// A row's term in B stops falling at this exponent, clear of slow subnormal numbers.
inline constexpr float bump_cutoff = 30;

struct PowerPrior {
  std::vector<float> precision;   // Lambda
  std::vector<float> influences;  // c
  int power;
  float width;
  // The fade is logistic in sum_j fading_j w_j^2 - fade_centre. Empty for none.
  Lanes fading;
  float fade_centre;

  F log_fade(const F* w) const {
    return fading.empty() ? F{} : -softplus(inner(fading, w, w) - fade_centre);
  }
};

// Picks rows one at a time, each in proportion to its term, with a Kalman update between picks.
class PowerPriorSampler {
 public:
  PowerPriorSampler(const LaneRows& rows, const PowerPrior& prior)
      : rows_(rows),
        prior_(prior),
        d_(rows.dimension),
        picked_(Index(prior.power) * d_),
        gains_(picked_.size()),
        scales_(prior.power),
        candidate_(d_),
        attempt_(d_),
        running_((rows.size + run - 1) / run),
        first_spreads_(rows.size, prior.width) {
    for (Index t = 0; t < rows.size; ++t) {
      for (int j = 0; j < d_; ++j)
        first_spreads_[t] += rows.row(t)[j] * rows.row(t)[j] / prior.precision[j];
    }
  }

  // Sets w to one of several draws, kept by its weight. Returns the log of their mean weight, with
  // which w has the density g. `spreads` is scratch, with an entry for each row.
  F draw(int candidates, Random<F>& random, Lanes& w, Lanes& spreads) {
    return keep_one(candidates, random, w, candidate_, [&] {
      F log_weight{};
      for (int step = 0; step < prior_.power; ++step) {
        const F total = weigh_rows(step, spreads);
        log_weight += log(total * std::sqrt(prior_.width));
        pick(step, total * random.uniform(), spreads);
        find_gain(step);
      }
      // Given the picks, another w costs no pass over the rows.
      const Index attempts = prior_.fading.empty() ? 1 : std::clamp<Index>(rows_.size / 32, 4, 512);
      return log_weight + keep_one(int(attempts), random, candidate_, attempt_, [&] {
               draw_given_picks(random, attempt_.data());
               return prior_.log_fade(attempt_.data());
             });
    });
  }

 private:
  // A running sum is kept after each run of this many rows.
  static constexpr int run = 4;

  // Each call of `draw` sets `drawn` and returns the log of its weight. This keeps one in
  // proportion to its weight, and returns the log of their mean.
  template <class Draw>
  F keep_one(int count, Random<F>& random, Lanes& kept, const Lanes& drawn, Draw draw) const {
    F log_total = draw();
    kept = drawn;
    for (int i = 1; i < count; ++i) {
      const F log_weight = draw();
      const auto is_kept = random.uniform() <= expit(log_weight - log_total);
      for (int j = 0; j < d_; ++j) kept[j] = select(is_kept, drawn[j], kept[j]);
      log_total = max(log_total, log_weight) + softplus(-abs(log_weight - log_total));
    }
    return log_total - std::log(float(count));
  }

  // The term of the constant in B. Like the rows' terms, it leaves out the factor sqrt(width).
  float constant_term() const { return 1 / std::sqrt(prior_.width); }

  // A row's spread is the width plus the variance of its predictor, given the picks. This brings
  // the spreads up to date, and sums the terms.
  F weigh_rows(int step, Lanes& spreads) {
    F total = broadcast<F>(constant_term());
    const F least = broadcast<F>(prior_.width);
    rows_.each_block([&](Index first, int count) {
      F z[LaneRows::block], sum{};
      F* spread = &spreads[first];
      const float* influences = &prior_.influences[first];
      if (step > 0) rows_.predict(first, count, &gains_[(step - 1) * d_], z);
      for (int t = 0; t < count; ++t) {
        const F left = step > 0 ? spread[t] - z[t] * z[t] : first_spreads_[first + t] - F{};
        spread[t] = max(left, least);
        sum += influences[t] / sqrt(spread[t]);
        running_[std::size_t(first + t) / run] = total + sum;
      }
      total += sum;
    });
    return total;
  }

  // The row at which the running sum of the terms passes `level`; zeros for the constant.
  void pick(int step, F level, const Lanes& spreads) {
    F* picked = &picked_[step * d_];
    std::fill_n(picked, d_, F{});
    for (int lane = 0; lane < lanes<F>; ++lane) {
      if (level[lane] <= constant_term()) continue;
      Index found = 0;
      for (Index count = std::ssize(running_); count > 1; count -= count / 2)
        found += running_[found + count / 2 - 1][lane] < level[lane] ? count / 2 : 0;
      float left = level[lane] - (found > 0 ? running_[found - 1][lane] : constant_term());
      Index t = found * run;
      for (Index i = t, last = std::min(t + run, rows_.size) - 1; i < last; ++i)
        t += (left -= prior_.influences[i] / std::sqrt(spreads[i][lane])) > 0;
      for (int j = 0; j < d_; ++j) picked[j][lane] = rows_.row(t)[j];
    }
  }

  // Observing 0 = picked.w + sqrt(width) noise takes gain gain' from the covariance.
  void find_gain(int step) {
    F* gain = &gains_[step * d_];
    const F* picked = &picked_[step * d_];
    for (int j = 0; j < d_; ++j) gain[j] = picked[j] * (1 / prior_.precision[j]);
    for (const F* earlier = gains_.data(); earlier != gain; earlier += d_) {
      const F along = inner(picked, earlier, d_);
      for (int j = 0; j < d_; ++j) gain[j] -= along * earlier[j];
    }
    scales_[step] = 1 / sqrt(prior_.width + max(inner(picked, gain, d_), F{}));
    for (int j = 0; j < d_; ++j) gain[j] *= scales_[step];
  }

  void draw_given_picks(Random<F>& random, F* w) const {
    for (int j = 0; j < d_; ++j) w[j] = random.normal() * (1 / std::sqrt(prior_.precision[j]));
    for (int step = 0; step < prior_.power; ++step) {
      const F seen = inner(&picked_[step * d_], w, d_) + std::sqrt(prior_.width) * random.normal();
      for (int j = 0; j < d_; ++j) w[j] -= seen * scales_[step] * gains_[step * d_ + j];
    }
  }

  const LaneRows& rows_;
  const PowerPrior& prior_;
  int d_;
  Lanes picked_, gains_, scales_;  // for each step
  Lanes candidate_, attempt_, running_;
  std::vector<float> first_spreads_;
};

}  // namespace shtarkov::sampling

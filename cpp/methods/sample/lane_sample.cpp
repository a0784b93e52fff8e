#include "methods/sample/lane_sample.hpp"

#include <memory>

#include "methods/sample/lane_posterior.hpp"
#include "methods/sample/maximum.hpp"

namespace shtarkov::sampling {
namespace {

// While the prior's precision is within this factor of the penalty's, the maximum is near enough to
// the mode for one Hessian to serve both.
constexpr double near_penalty = 3;
// What a descent leaves of the way to a mode that only places the posterior's Gaussian.
constexpr float mode_gap = 0.05f;
// The fade is half-way down this many softnesses outside the ball.
constexpr double fade_delay = 2;

enum Column {
  log_prior_weight,
  effective_share,
  operations,
  refitted,
  by_power,
  by_width,
  by_precision
};

struct DoubleFit {
  explicit DoubleFit(const Design& design)
      : columns(design), labels(columns), gram(columns), fit(labels, gram, resolution(design)) {}

  Columns columns;
  Labels labels;
  Gram gram;
  LabelingFit fit;
};

class LaneSampler {
 public:
  LaneSampler(const LaneSampling& sampling, const LaneRows& rows, const PowerPrior& prior)
      : log_weights(sampling.factors.size()),
        errors(log_weights),
        description(by_precision + rows.dimension),
        sampling_(sampling),
        rows_(rows),
        prior_(prior),
        d_(rows.dimension),
        prior_sampler_(rows, prior),
        fit_(rows),
        posterior_(rows, prior, fit_),
        source_(d_),
        offsets_(Index(sampling.pairs) * d_),
        points_(2 * sampling.pairs),
        point_(d_) {
    const double* metric = sampling.design.weights.metric;
    for (double factor : sampling.factors) {
      LaneFit::Diagonal& penalty = penalties_.emplace_back();
      for (int j = 0; j < d_; ++j) penalty.push_back(broadcast<F>(factor * metric[j]));
    }
    // The last weight is the most tightly held.
    if (metric[d_ - 1] > 0) first_multiplier_ = float(prior.precision[d_ - 1] / metric[d_ - 1]);
    is_near_ = metric[d_ - 1] > 0 && !sampling.design.weights.ball;
    for (int j = 0; j < d_; ++j) {
      precision_.push_back(broadcast<F>(prior.precision[j]));
      is_near_ &= metric[j] == 0 || prior.precision[j] < near_penalty * metric[j];
    }
  }

  Lanes log_weights, errors;  // for each factor
  Lanes description;

  // The draws from number `first` on.
  void draw(std::uint64_t first) {
    Random<F> random(sampling_.seed, 16 * first);
    description[log_prior_weight] =
        prior_sampler_.draw(sampling_.candidates, random, source_, fit_.z);
    const MaskOf<F> wanted = draw_labels(random);
    const double before = fit_.operations;
    // Starting from the source would bias the estimate.
    fit_.begin(wanted);
    const float tolerance = float(sampling_.tolerance);
    fit_.descend(is_near_ ? penalties_[0] : precision_, is_near_ ? tolerance / 2 : mode_gap);
    const F log_evidence = estimate_evidence(random);
    const F enough = perfect_level(), evidence_rounding = fit_.rounding();
    F multiplier = broadcast<F>(first_multiplier_);
    description[refitted] = F{};
    for (std::size_t i = 0; i < penalties_.size(); ++i) {
      auto [value, error] = sampling_.design.weights.ball
                                ? fit_.minimize_in_ball(penalties_[i], tolerance, multiplier)
                                : fit_.minimize(penalties_[i], tolerance, enough);
      // Weights on their way to infinity can outgrow single precision.
      const F rounding = fit_.rounding();
      const auto is_resolved = rounding <= tolerance + evidence_rounding;
      const auto is_low = value < enough;
      const auto is_certified = is_resolved & ~is_low & (error <= tolerance);
      auto counts = rows_.has_counts ? wanted : wanted & ~(is_resolved & is_low);
      error += max(rounding, evidence_rounding);
      for (int lane = 0; lane < lanes<F>; ++lane) {
        if (!counts[lane] || is_certified[lane]) continue;
        description[refitted][lane] = 1;
        if (const std::optional<Minimum> minimum = refit(lane, sampling_.factors[i])) {
          value[lane] = float(minimum->value - fit_.origin(lane));
          error[lane] = float(minimum->error) + evidence_rounding[lane];
        } else {
          counts[lane] = 0;
        }
      }
      const F log_weight = description[log_prior_weight] - value - log_evidence;
      log_weights[i] = select(counts, log_weight, broadcast<F>(log_zero));
      errors[i] = select(counts, error, F{});
    }
    description[operations] = broadcast<F>(fit_.operations - before);
  }

 private:
  struct Point {
    F share;     // the log of P(y | w) g(w) / K(w) while it is summed; then its part of the sum
    F bumps;     // B(w)
    F widening;  // its derivative in the log of the width
  };

  // Returns the lanes whose labelings count.
  MaskOf<F> draw_labels(Random<F>& random) {
    MaskOf<F> has_one{}, has_zero{};
    rows_.each_block([&](Index first, int count) {
      F z[LaneRows::block];
      rows_.predict(first, count, source_.data(), z);
      for (int t = 0; t < count; ++t) {
        const float copies = rows_.counts[first + t];
        const F tail = RowTerms<F>::tail_of(z[t]), rarer = tail / (1 + tail);
        F rare{};
        if (copies > most_single_copies) {
          const F level = min(random.uniform(), broadcast<F>(1 - 0x1p-24));
          for (int lane = 0; lane < lanes<F>; ++lane)
            rare[lane] = float(binomial(copies, rarer[lane], level[lane]));
        } else {
          for (float copy = 0; copy < copies; ++copy)
            rare += select(random.uniform() < rarer, broadcast<F>(1), F{});
        }
        const F ones = fit_.ones[first + t] = select(z[t] > 0, copies - rare, rare);
        has_one |= ones > 0, has_zero |= ones < copies;
      }
    });
    return sampling_.counted == Counted::constant ? has_one & has_zero : has_one | has_zero;
  }

  // The loss, less the origin, under which a labeling may be perfect. With no counts it then is.
  F perfect_level() const {
    F level = broadcast<F>(log_zero);
    if (sampling_.counted != Counted::perfect) return level;
    F saturated{};
    for (Index t = 0; rows_.has_counts && t < rows_.size; ++t) {
      const F ones = fit_.ones[t], zeros = rows_.counts[t] - ones, one = broadcast<F>(1);
      saturated -= ones * log(max(ones, one) / rows_.counts[t]) +
                   zeros * log(max(zeros, one) / rows_.counts[t]);
    }
    for (int lane = 0; lane < lanes<F>; ++lane)
      level[lane] = float(saturated[lane] + nearly_perfect - fit_.origin(lane));
    return level;
  }

  // In double precision, where single precision has no certificate. Nothing if it is perfect.
  std::optional<Minimum> refit(int lane, double factor) {
    if (!double_fit_) double_fit_ = std::make_unique<DoubleFit>(sampling_.design);
    auto& [columns, labels, gram, fit] = *double_fit_;
    for (Index t = 0; t < rows_.size; ++t) labels.ones.at(t) = fit_.ones[t][lane];
    for (int j = 0; j < d_; ++j) fit.w.at(j) = source_[j][lane];
    const Design& design = sampling_.design;
    const Gaussian metric{Precision(Root::of_diagonal(d_, design.weights.metric)), Vector(d_)};
    if (sampling_.counted == Counted::perfect)
      return minimum_unless_perfect(design, labels, fit, metric, {1, sampling_.tolerance});
    double multiplier = first_multiplier_;
    return minimum_of(design, labels, fit, metric, {factor, sampling_.tolerance}, multiplier);
  }

  // Importance sampling of m(y) from K, with the source as one of the points. They come in opposite
  // pairs, which share a product with X, and in which the posterior's skewness cancels.
  F estimate_evidence(Random<F>& random) {
    posterior_.approximate(precision_, sampling_.sweeps);
    F log_volume = posterior_.log_determinant();
    for (const F& entry : precision_) log_volume += log(entry) / 2;
    const F central = inner(precision_, posterior_.mean.data(), posterior_.mean.data());
    for (int i = 0; i < sampling_.pairs; ++i) {
      F* offset = &offsets_[i * d_];
      const F square = posterior_.place(offset, i == 0 ? source_.data() : nullptr, random);
      const F even = (square - central - inner(precision_, offset, offset)) / 2;
      const F odd = inner(precision_, posterior_.mean.data(), offset);
      for (int side = 0; side < 2; ++side) {
        const float sign = side == 0 ? 1 : -1;
        for (int j = 0; j < d_; ++j) point_[j] = posterior_.mean[j] + sign * offset[j];
        const F share = even - sign * odd + prior_.log_fade(point_.data());
        points_[2 * i + side] = {share, broadcast<F>(1), F{}};
      }
    }
    rows_.each_block([&](Index first, int count) { add_block(first, count); });
    F largest = broadcast<F>(log_zero), total{};
    for (Point& point : points_)
      largest = max(largest, point.share += float(prior_.power) * log(point.bumps));
    for (Point& point : points_) total += point.share = exp(point.share - largest);
    for (Point& point : points_) point.share /= total;
    describe();
    return largest + log(total / float(points_.size())) + log_volume;
  }

  void add_block(Index first, int count) {
    F centre[LaneRows::block], moves[LaneRows::block], z[LaneRows::block];
    const float rate = -0.5f / prior_.width, *influences = &prior_.influences[first];
    rows_.predict(first, count, posterior_.mean.data(), centre);
    for (std::size_t i = 0; i < points_.size(); ++i) {
      if (i % 2 == 0) rows_.predict(first, count, &offsets_[i / 2 * d_], moves);
      const float sign = i % 2 == 0 ? 1 : -1;
      F bumps{}, widening{};
      for (int t = 0; t < count; ++t) {
        z[t] = centre[t] + sign * moves[t];
        const F exponent = max(rate * z[t] * z[t], broadcast<F>(-bump_cutoff));
        const F term = influences[t] * exp_in_range<F, true>(exponent);
        bumps += term, widening -= term * exponent;
      }
      points_[i].share -= fit_.loss(first, count, z);
      points_[i].bumps += bumps, points_[i].widening += widening;
    }
  }

  // A derivative of log m(y) is a mean over the posterior.
  void describe() {
    std::fill(description.begin() + by_power, description.end(), F{});
    F squares{};
    for (std::size_t i = 0; i < points_.size(); ++i) {
      const auto& [share, bumps, widening] = points_[i];
      squares += share * share;
      description[by_power] += share * log(bumps);
      description[by_width] += share * float(prior_.power) * widening / bumps;
      for (int j = 0; j < d_; ++j) {
        const F w = posterior_.mean[j] + (i % 2 == 0 ? 1.0f : -1.0f) * offsets_[i / 2 * d_ + j];
        description[by_precision + j] -= share * (prior_.precision[j] / 2) * w * w;
      }
    }
    description[effective_share] = 1 / (squares * float(points_.size()));
  }

  const LaneSampling& sampling_;
  const LaneRows& rows_;
  const PowerPrior& prior_;
  int d_;
  PowerPriorSampler prior_sampler_;
  LaneFit fit_;
  LanePosterior posterior_;
  std::unique_ptr<DoubleFit> double_fit_;     // made when first needed
  std::vector<LaneFit::Diagonal> penalties_;  // for each factor
  Lanes source_;                              // the weights that drew the labels
  Lanes offsets_;
  std::vector<Point> points_;
  Lanes point_, precision_;
  float first_multiplier_ = 1;
  bool is_near_ = false;
};

}  // namespace

Index record_size(const LaneSampling& sampling, bool described) {
  return 2 * std::ssize(sampling.factors) +
         (described ? by_precision + sampling.design.columns : 0);
}

void draw_in_lanes(const LaneSampling& sampling, bool described, Index first, Index count,
                   int threads, double* records) {
  const LaneRows rows(sampling.design);
  PowerPrior prior{{sampling.precision, sampling.precision + rows.dimension},
                   {sampling.influences, sampling.influences + rows.size},
                   sampling.power,
                   float(sampling.width),
                   {},
                   0};
  for (int j = 0; sampling.softness > 0 && j < rows.dimension; ++j) {
    prior.fading.push_back(broadcast<F>(sampling.design.weights.metric[j] / sampling.softness));
    prior.fade_centre = float(1 / sampling.softness + fade_delay);
  }
  const Index factors = std::ssize(sampling.factors), size = record_size(sampling, described);
  const Index shard_draws = sampling.shard_records * sampling.record_draws;
  parallel_for(count, threads, [&](Index shard) {
    LaneSampler sampler(sampling, rows, prior);
    RecordMeans means(factors);
    double* record = records + shard * sampling.shard_records * size;
    for (Index k = 0; k < shard_draws; ++k) {
      const int lane = int(k % lanes<F>);
      if (lane == 0) sampler.draw(sampling.first_draw + (first + shard) * shard_draws + k);
      for (Index f = 0; f < factors; ++f)
        means.add(f, sampler.log_weights[f][lane], sampler.errors[f][lane]);
      if ((k + 1) % sampling.record_draws != 0) continue;
      means.finish(sampling.record_draws, record);
      for (Index i = 2 * factors; i < size; ++i)
        record[i] = sampler.description[i - 2 * factors][lane];
      record += size;
    }
  });
}

}  // namespace shtarkov::sampling

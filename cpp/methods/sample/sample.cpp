#include "methods/sample/sample.hpp"

#include "methods/sample/maximum.hpp"
#include "methods/sample/screening.hpp"

namespace shtarkov::sampling {
namespace {

// A component yields to another only past this log ratio, so that neighbours still overlap.
constexpr double yield_margin = 1;

// What the threads share.
struct Shared {
  explicit Shared(const Sampling& sampling)
      : columns(sampling.design),
        metric{Precision(Root::of_diagonal(columns.dimension, sampling.design.weights.metric)),
               Vector(columns.dimension)} {
    for (const double* stored : sampling.components) components.emplace_back(columns, stored);
  }

  Columns columns;
  Gaussian metric;
  std::vector<Component> components;
};

struct Draw {
  std::vector<double> log_weights, errors;  // for each factor
  double log_prior_weight = 0, effective_share = 1;
  std::vector<double> log_evidences;  // of each component, over the mixture's
};

class Sampler {
 public:
  Sampler(const Sampling& sampling, const Shared& shared)
      : sampling_(sampling),
        shared_(shared),
        columns_(shared.columns),
        d_(columns_.dimension),
        prior_(columns_),
        labels_(columns_),
        gram_(columns_, sampling.effort.single),
        fit_(labels_, gram_, resolution(sampling.design)),
        screening_(columns_, labels_),
        posteriors_(shared.components.size(), Posterior(d_)),
        source_(d_),
        point_(d_),
        work_(d_),
        z_(columns_.size) {}

  const Draw& draw(std::uint64_t index) {
    Streams random(sampling_.seed, index);
    draw_.log_weights.assign(sampling_.factors.size(), log_zero);
    draw_.errors.assign(sampling_.factors.size(), 0);
    draw_.log_evidences.assign(posteriors_.size(), 0);
    draw_.log_prior_weight = draw_labels(random);
    if (draw_.log_prior_weight < log_zero / 2 || is_constant()) return draw_;
    // A fit from the source tells a perfect labeling soonest. Otherwise the mode is nearer.
    const bool fit_first = sampling_.counted == Counted::perfect;
    if (fit_first && maximize_unless_perfect()) return draw_;
    fit_posteriors();
    if (!fit_first) maximize();
    const double log_evidence = estimate_evidence(random);
    const double log_priority = weigh_priority(log_evidence - draw_.log_weights[0]);
    for (double& log_weight : draw_.log_weights)
      log_weight =
          std::max(log_weight + draw_.log_prior_weight - log_evidence + log_priority, log_zero);
    return draw_;
  }

  Index hessians() const { return gram_.computed; }

 private:
  // Sets z_ to the probabilities of a one under w.
  void predict(const Vector& w) {
    columns_.multiply(w, z_);
    for (V& entry : z_) entry = expit(entry);
  }

  // A wide component has much of its mass at narrow scales that its draws rarely reach, and would
  // claim labelings there that it does not draw. So in a mixture each component yields where
  // another's Gaussian factor is the larger: it is multiplied by the ratio of its own to the
  // largest.
  struct Normal {
    double log_density, log_yield;
  };
  const std::vector<Normal>& weigh_normals(const Vector& w) {
    normals_.clear();
    double largest = log_zero;
    for (const Component& component : shared_.components) {
      normals_.push_back({component.log_normal(w, work_), 0});
      largest = std::max(largest, normals_.back().log_density);
    }
    for (Normal& normal : normals_)
      normal.log_yield = std::min(normal.log_density - largest + yield_margin, 0.0);
    return normals_;
  }

  // The rough probability of `positives` ones under z_: a normal curve, with heavier tails.
  double chance_of_positives() const {
    V mean{}, variance{};
    for (std::size_t k = 0; k < z_.size(); ++k) {
      mean += labels_.counts[k] * z_[k];
      variance += labels_.counts[k] * z_[k] * (1 - z_[k]);
    }
    const double miss = quick_sum(mean) - sampling_.positives, spread = quick_sum(variance) + 0.2;
    return std::pow(1 + miss * miss / (12 * spread), -6) / std::sqrt(2 * std::numbers::pi * spread);
  }

  // Sets point_ to one of several draws, picked by its chance. Returns the log of their mean
  // chance.
  double draw_near_positives(const Component& component, Streams& random) {
    Reservoir attempts;
    for (int i = 0; i < sampling_.effort.attempts; ++i) {
      prior_.draw(component, random, work_);
      predict(work_);
      if (attempts.keeps(std::log(chance_of_positives()), random)) point_ = work_;
    }
    return attempts.log_total - std::log(sampling_.effort.attempts);
  }

  // Draws the source from g, and the labels from it. Returns the log of their weight.
  double draw_labels(Streams& random) {
    std::size_t& chosen = chosen_ = 0;
    double level = random.single.uniform();
    while (chosen + 1 < posteriors_.size() && (level -= sampling_.shares[chosen]) > 0) ++chosen;
    const Component& component = shared_.components[chosen];
    const Effort& effort = sampling_.effort;
    const bool conditional = sampling_.positives >= 0;
    Reservoir candidates;
    for (int i = 0; i < effort.candidates; ++i) {
      double log_weight = prior_.pick_rows(component, random);
      if (conditional) {
        log_weight += draw_near_positives(component, random);
      } else {
        prior_.draw(component, random, point_);
      }
      if (posteriors_.size() > 1) log_weight += weigh_normals(point_)[chosen].log_yield;
      if (candidates.keeps(log_weight, random)) source_ = point_;
    }
    const double log_weight = candidates.log_total - std::log(effort.candidates);
    predict(source_);
    if (!conditional) return labels_.draw(z_, random), log_weight;
    const double rough = chance_of_positives();
    const double chance = labels_.draw_with_total(z_, sampling_.positives, rough, random);
    return chance > 0 ? log_weight + std::log(chance / rough) : log_zero;
  }

  bool is_constant() const {
    if (sampling_.counted != Counted::constant) return false;
    const auto is_zero = [](V ones) { return all(ones == 0); };
    return std::ranges::all_of(labels_.ones, is_zero) ||
           std::ranges::equal(labels_.ones, labels_.counts, [](V a, V b) { return all(a == b); });
  }

  void record(std::size_t factor, Minimum minimum) {
    draw_.log_weights[factor] = -minimum.value;
    draw_.errors[factor] = minimum.error;
  }

  FitOptions fit_options(std::size_t factor) const {
    return {sampling_.factors[factor], sampling_.tolerance, sampling_.effort.refits};
  }

  void maximize() {
    double multiplier = 1;
    for (std::size_t i = 0; i < sampling_.factors.size(); ++i)
      record(i, minimum_of(sampling_.design, labels_, fit_, shared_.metric, fit_options(i),
                           multiplier));
  }

  // Is the labeling perfect? If not, this records its maximum.
  bool maximize_unless_perfect() {
    fit_.w = source_;
    const auto minimum =
        minimum_unless_perfect(sampling_.design, labels_, fit_, shared_.metric, fit_options(0));
    if (minimum) record(0, *minimum);
    return !minimum;
  }

  // Each mode starts the next. Starting from the source would bias the estimate.
  void fit_posteriors() {
    fit_.w = shared_.components[0].summary.centre;
    for (std::size_t j = 0; j < posteriors_.size(); ++j) {
      posteriors_[j].approximate(shared_.components[j].summary, sampling_.effort.smooths, columns_,
                                 fit_, z_);
    }
  }

  // Importance sampling of m(y), with equally many points from each posterior. The source, which
  // has the true posterior as its law, takes the place of one point. That makes the reciprocal of
  // the estimate unbiased for 1 / m(y), however poor the Gaussians are.
  double estimate_evidence(Streams& random) {
    std::ranges::fill(draw_.log_evidences, log_zero);
    double log_sum = log_zero, log_squares = log_zero;
    // Returns a posterior, picked in proportion to its density at w, and the log of their sum.
    const auto weigh_posteriors = [&](const Vector& w) {
      Reservoir densities;
      std::size_t picked = 0;
      for (std::size_t j = 0; j < posteriors_.size(); ++j) {
        if (densities.keeps(posteriors_[j].log_density(w, work_), random)) picked = j;
      }
      return std::pair(picked, densities.log_total);
    };
    const auto add_point = [&](const Vector& w, double log_screening) {
      columns_.multiply(w, z_);
      const double log_ratio = log_screening - labels_.loss(z_) - weigh_posteriors(w).second;
      compute_bumps(z_, gram_);
      const std::vector<Normal>& normals = weigh_normals(w);
      double log_term = log_zero;
      for (std::size_t j = 0; j < posteriors_.size(); ++j) {
        const auto [log_normal, log_yield] = normals[j];
        const double own = log_ratio + log_normal + log_yield +
                           shared_.components[j].log_determinant(gram_, fit_.hessian);
        draw_.log_evidences[j] = log_add(draw_.log_evidences[j], own);
        log_term = log_add(log_term, own + std::log(sampling_.shares[j]));
      }
      log_sum = log_add(log_sum, log_term);
      log_squares = log_add(log_squares, 2 * log_term);
    };
    const std::size_t replaced = weigh_posteriors(source_).first;
    const int points = sampling_.effort.points, screened = sampling_.effort.screened;
    for (std::size_t j = 0; j < posteriors_.size(); ++j) {
      for (int i = 0; i < points; ++i) {
        const bool is_source = j == replaced && i == 0;
        Vector& w = is_source ? source_ : point_;
        const Gaussian& summary = shared_.components[j].summary;
        if (screened == 0 && !is_source) posteriors_[j].draw(random, d_, w);
        add_point(w, screened == 0 ? 0
                                   : screening_.pick(posteriors_[j], summary, screened, is_source,
                                                     random, w));
      }
    }
    for (double& own : draw_.log_evidences) own -= log_sum;
    draw_.effective_share =
        std::exp(2 * log_sum - log_squares) / double(points * posteriors_.size());
    return log_sum - std::log(points);
  }

  // The log of the chosen component's part of this labeling under the levels, over its part of
  // m(y). `log_cover` is that of m(y) / exp F(y).
  double weigh_priority(double log_cover) const {
    if (log_cover <= std::ranges::min(sampling_.log_levels)) return 0;
    double total = 0, kept = 1;
    for (std::size_t j = 0; j < posteriors_.size(); ++j) {
      const double level = std::exp(std::max(sampling_.log_levels[j] - log_cover, -500.0));
      const double claim = sampling_.shares[j] * std::exp(draw_.log_evidences[j]);
      const double granted = std::clamp(level - total, 0.0, claim);
      if (j == chosen_ && granted < claim) kept = granted / claim;
      total += granted;
    }
    return kept > 0 ? std::log(kept / total) : log_zero;
  }

  const Sampling& sampling_;
  const Shared& shared_;
  const Columns& columns_;
  int d_;
  ComponentSampler prior_;
  Labels labels_;
  Gram gram_;
  LabelingFit fit_;
  Screening screening_;
  std::vector<Posterior> posteriors_;
  std::size_t chosen_ = 0;  // the component that drew the source
  Vector source_;           // the weights that drew the labels
  Vector point_, work_, z_;
  std::vector<Normal> normals_;
  Draw draw_;
};

}  // namespace

Index record_size(const Sampling& sampling, bool described) {
  return 2 * std::ssize(sampling.factors) + (described ? 3 + std::ssize(sampling.shares) : 0);
}

void draw_records(const Sampling& sampling, bool described, Index first, Index count, int threads,
                  double* records) {
  const Shared shared(sampling);
  const Index factors = std::ssize(sampling.factors), size = record_size(sampling, described);
  parallel_for(count, threads, [&](Index shard) {
    Sampler sampler(sampling, shared);
    RecordMeans means(factors);
    for (Index i = 0; i < sampling.shard_records; ++i) {
      double* record = records + (shard * sampling.shard_records + i) * size;
      const Index start = ((first + shard) * sampling.shard_records + i) * sampling.record_draws;
      for (Index k = 0; k < sampling.record_draws; ++k) {
        const Index hessians = sampler.hessians();
        const Draw& draw = sampler.draw(sampling.first_draw + start + k);
        for (Index f = 0; f < factors; ++f) means.add(f, draw.log_weights[f], draw.errors[f]);
        if (!described) continue;
        double* rest = record + 2 * factors;
        *rest++ = draw.log_prior_weight;
        *rest++ = draw.effective_share;
        *rest++ = double(sampler.hessians() - hessians);
        std::ranges::copy(draw.log_evidences, rest);
      }
      means.finish(sampling.record_draws, record);
    }
  });
}

}  // namespace shtarkov::sampling

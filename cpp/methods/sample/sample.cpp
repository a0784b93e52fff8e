#include "methods/sample/sample.hpp"

#include "methods/sample/evidence.hpp"
#include "methods/sample/prior.hpp"
#include "solver/newton.hpp"

namespace shtarkov {
namespace {

// The mode only starts the posterior and the maximization.
constexpr double rough_tolerance = 0.3;

// Finite, so that differences of logs stay numbers.
constexpr double log_zero = -1e9;

// Makes one draw in each lane.
template <class V>
class Sampler {
  using S = ScalarOf<V>;

 public:
  Sampler(const Sampling& sampling, const Rows<S>& rows)
      : sampling_(sampling),
        rows_(rows),
        model_(rows),
        prior_(rows, sampling.prior),
        mode_({sampling.prior.precision, rows.columns, false}),
        maximum_(sampling.design.weights),
        posterior_(rows, sampling.prior, sampling.effort.sweeps),
        evidence_(rows, sampling.prior, sampling.effort.points),
        proposed_(evidence_),
        w_(rows.columns),
        columns_(record::by_precision + rows.columns) {}

  // Returns the records of the draws from number `first` on.
  const std::vector<V>& draw(Index first) {
    Random<V> random(sampling_.seed, sampling_.first_stream + first);
    const V log_prior_weight =
        prior_.draw(sampling_.effort.candidates, random, w_.data(), model_.labels.data());
    draw_labels(random);
    Ratio ratio = weigh(evidence_, random);
    evidence_.describe(columns_.data());
    columns_[record::log_ratio] = ratio.log;
    if (sampling_.effort.stages > 1) ratio = temper(ratio, random);
    columns_[record::log_weight] = log_prior_weight + ratio.log;
    columns_[record::solve_error] = ratio.error;
    return columns_;
  }

 private:
  struct Ratio {
    V log;  // of exp F(y) / m(y)
    V error;
  };

  void draw_labels(Random<V>& random) {
    for_each_block<V>(rows_, [&](Index first, int count) {
      for_each_product(rows_, first, count, w_.data(), [&](Index t, V z) {
        model_.labels[t] = select(random.uniform() < expit(z), broadcast<V>(1), V{});
      });
    });
  }

  Ratio weigh(Evidence<V>& evidence, Random<V>& random) {
    // The posterior must depend on the labels alone. Starting from w would bias the estimate.
    guess_mode();
    mode_.solve(model_, {.tolerance = rough_tolerance, .max_evaluations = 40});
    const NewtonResult<V> fit = maximize();
    posterior_.fit(model_, mode_.w.data(), mode_.factor);
    const V log_evidence = evidence.estimate(posterior_, model_.labels.data(), w_.data(), random);
    V log_ratio = -fit.objective - log_evidence;
    if (sampling_.skip_constant) {
      const V ones = std::accumulate(model_.labels.begin(), model_.labels.end(), V{});
      log_ratio = select((ones == 0) | (ones == S(rows_.size)), broadcast<V>(log_zero), log_ratio);
    }
    if (!sampling_.skip_separable) return {log_ratio, fit.error};
    return {select(fit.objective == 0, broadcast<V>(log_zero), log_ratio), fit.error};
  }

  // Newton's step from zero, where the Hessian is I / 4, always falls short. This one is longer.
  void guess_mode() {
    std::ranges::fill(mode_.w, V{});
    for_each_block<V>(rows_, [&](Index first, int count) {
      V residual[LaneModel<V>::block];
      for (int t = 0; t < count; ++t) residual[t] = model_.labels[first + t] - S(0.5);
      model_.add_rows(first, count, residual, nullptr, mode_.w.data(), nullptr);
    });
    for (int j = 0; j < rows_.columns; ++j) mode_.w[j] /= S(0.16 + sampling_.prior.precision[j]);
  }

  // A lane that fails from the mode tries again from zero. If that fails, its error says so.
  NewtonResult<V> maximize() {
    const Design& design = sampling_.design;
    // Where a weight is all but free, rounding must not pass for a slope between tied rows.
    const bool nearly_free = design.weights.metric[std::min(1, design.dimension() - 1)] < 1e-12;
    const NewtonOptions options{.tolerance = sampling_.tolerance,
                                .noise = nearly_free && !is_single<V> ? design.noise() : 0};
    maximum_.w = mode_.w;
    const NewtonResult<V> fit = maximum_.solve(model_, options);
    if (all(fit.converged)) return fit;
    for (V& entry : maximum_.w) entry = select(fit.converged, entry, V{});
    return maximum_.solve(model_, options);
  }

  // Annealed importance sampling (Neal, 2001) in the power beta of the ratio. Each move is
  // reversible at beta = 0, so Metropolis accepts it on the change in the ratio alone.
  Ratio temper(Ratio current, Random<V>& random) {
    const int stages = sampling_.effort.stages;
    std::vector<V> kept = model_.labels;
    Ratio total = current;
    for (int stage = 1; stage < stages; ++stage) {
      evidence_.pick(random.uniform(), w_.data());
      draw_labels(random);
      const Ratio next = weigh(proposed_, random);
      const S beta = S(stage) / S(stages);
      const MaskOf<V> accepted = log(random.uniform()) < beta * (next.log - current.log);
      evidence_.adopt(proposed_, accepted);
      for (Index t = 0; t < rows_.size; ++t) {
        model_.labels[t] = kept[t] = select(accepted, model_.labels[t], kept[t]);
      }
      current = {select(accepted, next.log, current.log),
                 select(accepted, next.error, current.error)};
      total = {total.log + current.log, total.error + current.error};
    }
    return {total.log / S(stages), total.error / S(stages)};
  }

  const Sampling& sampling_;
  const Rows<S>& rows_;
  LaneModel<V> model_;
  PriorSampler<V> prior_;
  Newton<V> mode_, maximum_;
  Posterior<V> posterior_;
  Evidence<V> evidence_, proposed_;
  std::vector<V> w_, columns_;
};

// Receives a draw's shard, counted from the first of the call, its place in it, and its record.
using Receiver = std::function<void(Index, Index, const std::vector<double>&)>;

template <class S>
void run_shards(const Sampling& sampling, const S* entries, Index first, Index count, int threads,
                const Receiver& receive) {
  const Rows<S> rows{entries, sampling.design.size, sampling.design.dimension()};
  parallel_for(count, threads, [&](Index shard) {
    Sampler<Pack<S>> sampler(sampling, rows);
    std::vector<double> one(record::by_precision + rows.columns);
    for (Index draw = 0; draw < sampling.shard_draws; draw += lanes<Pack<S>>) {
      const auto& columns = sampler.draw((first + shard) * sampling.shard_draws + draw);
      for (int lane = 0; lane < lanes<Pack<S>>; ++lane) {
        for (std::size_t k = 0; k < one.size(); ++k) one[k] = columns[k][lane];
        receive(shard, draw + lane, one);
      }
    }
  });
}

void run(const Sampling& sampling, Index first, Index count, int threads, const Receiver& receive) {
  const Design& design = sampling.design;
  if (!sampling.effort.single)
    return run_shards(sampling, design.entries, first, count, threads, receive);
  const std::vector<float> singles(design.entries, design.row(design.size));
  run_shards(sampling, singles.data(), first, count, threads, receive);
}

}  // namespace

void record_draws(const Sampling& sampling, Index first, Index count, int threads,
                  double* records) {
  run(sampling, first, count, threads, [&](Index shard, Index draw, const auto& one) {
    std::ranges::copy(one, records + (shard * sampling.shard_draws + draw) * one.size());
  });
}

void sum_draws(const Sampling& sampling, double reference, Index first, Index count, int threads,
               WeightSums* sums) {
  std::fill_n(sums, count, WeightSums{});
  run(sampling, first, count, threads, [&](Index shard, Index, const auto& one) {
    // The cap keeps the cube finite; a weight that large spoils the interval in any case.
    const double excess = std::expm1(std::min(one[record::log_weight] - reference, 200.0));
    sums[shard].first += excess;
    sums[shard].second += excess * excess;
    sums[shard].third += excess * excess * excess;
    sums[shard].error += (1 + excess) * std::expm1(std::min(one[record::solve_error], 200.0));
  });
}

}  // namespace shtarkov

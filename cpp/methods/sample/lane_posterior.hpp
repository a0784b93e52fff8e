// A Gaussian K near the posterior P(y | w) g(w), one in each lane. It must depend on the labels
// alone; its accuracy affects only the variance of the estimate.
//
// It starts as Laplace's approximation. Where the labels nearly separate, that sits on the edge of
// their region, and sweeps of parallel expectation propagation move it inside.
#pragma once

#include "loss/site.hpp"
#include "methods/predict/logistic_normal.hpp"
#include "methods/sample/lane_fit.hpp"
#include "methods/sample/power_prior.hpp"

namespace shtarkov::sampling {

class LanePosterior {
 public:
  // The precision L D L' is kept in the fit's factor, until the fit next moves.
  LanePosterior(const LaneRows& rows, const PowerPrior& prior, LaneFit& fit)
      : mean(rows.dimension), rows_(rows), prior_(prior), fit_(fit), d_(rows.dimension) {}

  Lanes mean;

  // After the fit's descent.
  void approximate(const LaneFit::Diagonal& precision, int sweeps) {
    fit_.newton_step(precision, mean);
    for (int j = 0; j < d_; ++j) mean[j] += fit_.w[j];
    if (sweeps == 0) return;
    sites_.resize(rows_.size);
    for (Index t = 0; t < rows_.size; ++t) {
      const RowTerms<F> terms(fit_.z[t], fit_.ones[t] / rows_.counts[t]);
      sites_[t] = {terms.curvature, terms.curvature * fit_.z[t] - terms.slope};
    }
    pull_.assign(d_, F{});
    for (int sweep = 0; sweep < sweeps; ++sweep) propagate(precision);
  }

  // Of the covariance's root.
  F log_determinant() const {
    F total{};
    for (int j = 0; j < d_; ++j) total += log(fit_.factor.entries[packed(j, j)]) / 2;
    return total;
  }

  // Sets an offset from the mean: that of `given`, or else a random one. Returns its squared length
  // in the precision.
  F place(F* offset, const F* given, Random<F>& random) const {
    const auto& entries = fit_.factor.entries;
    F square{};
    for (int j = d_ - 1; j >= 0; --j) {
      F later{};
      for (int i = j + 1; i < d_; ++i) later += entries[packed(i, j)] * offset[i];
      const F deviation = sqrt(entries[packed(j, j)]);
      const F standard = given ? (given[j] - mean[j] + later) / deviation : random.normal();
      offset[j] = given ? given[j] - mean[j] : standard * deviation - later;
      square += standard * standard;
    }
    return square;
  }

 private:
  // Updating all the sites at once oscillates unless damped.
  static constexpr float damping = 0.75f;

  // A site stands for one copy of its row. A row with both labels keeps Laplace's.
  void update(Index t, F centre, F variance) {
    using V = Pack<double>;
    Site<F>& site = sites_[t];
    const F sign = select(fit_.ones[t] > 0, broadcast<F>(1), broadcast<F>(-1));
    Site<V> halves[2];
#pragma GCC unroll 1
    for (int half = 0; half < 2; ++half) {
      const Site<V> old{widen(site.precision, half), widen(site.shift, half)};
      halves[half] = old.matched<LogisticNormal<V>>(widen(sign, half), widen(centre, half),
                                                    widen(variance, half));
    }
    const auto is_pure = (fit_.ones[t] == 0) | (fit_.ones[t] == rows_.counts[t]);
    const F share = select(is_pure, broadcast<F>(damping), F{});
    site.precision += share * (narrow(halves[0].precision, halves[1].precision) - site.precision);
    site.shift += share * (narrow(halves[0].shift, halves[1].shift) - site.shift);
  }

  void propagate(const LaneFit::Diagonal& precision) {
    Factor<F>& factor = fit_.factor;
    Lanes root(packed(d_)), padded(d_), step(d_), bump_gradient(d_);
    factor.inverse_root(root.data());
    std::ranges::fill(factor.entries, F{});
    F bumps = broadcast<F>(1);
    rows_.each_block([&](Index first, int count) {
      F z[LaneRows::block], variances[LaneRows::block] = {};
      F slopes[LaneRows::block], curvatures[LaneRows::block], bump_slopes[LaneRows::block];
      std::ranges::fill(padded, F{});
      for (int i = 0; i < d_; ++i) {
        std::copy_n(&root[packed(i)], i + 1, padded.begin());
        rows_.predict(first, count, padded.data(), z);
        for (int t = 0; t < count; ++t) variances[t] += z[t] * z[t];
      }
      rows_.predict(first, count, mean.data(), z);
      for (int t = 0; t < count; ++t) {
        update(first + t, z[t], variances[t]);
        const Site<F>& site = sites_[first + t];
        slopes[t] = rows_.counts[first + t] * (site.shift - site.precision * z[t]);
        curvatures[t] = rows_.counts[first + t] * site.precision;
        const F rate = 1 / (prior_.width + variances[t]);
        const F term = prior_.influences[first + t] * sqrt(prior_.width * rate) *
                       exp_in_range(max(-0.5f * z[t] * z[t] * rate, broadcast<F>(-bump_cutoff)));
        bumps += term;
        bump_slopes[t] = -term * z[t] * rate;
      }
      rows_.add_gradient(first, count, slopes, step.data());
      rows_.add_gradient(first, count, bump_slopes, bump_gradient.data());
      rows_.add_hessian(first, count, curvatures, factor.entries.data());
    });
    // B enters by its mean gradient alone: its curvature has both signs.
    for (int j = 0; j < d_; ++j) {
      pull_[j] += damping * (float(prior_.power) * bump_gradient[j] / bumps - pull_[j]);
      step[j] += pull_[j] - precision[j] * mean[j];
      factor.entries[packed(j, j)] += precision[j];
    }
    factor.decompose();
    factor.solve(step.data());
    for (int j = 0; j < d_; ++j) mean[j] += step[j];
  }

  const LaneRows& rows_;
  const PowerPrior& prior_;
  LaneFit& fit_;
  int d_;
  std::vector<Site<F>> sites_;
  Lanes pull_;
};

}  // namespace shtarkov::sampling

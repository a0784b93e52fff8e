// A Gaussian near the posterior P(y | w) g(w), one in each lane. It starts as Laplace's
// approximation, which is poor where the labels are nearly separable, and is improved by parallel
// expectation propagation. Its accuracy affects only the variance of the estimate.
#pragma once

#include "loss/site.hpp"
#include "methods/sample/products.hpp"
#include "methods/sample/sample.hpp"

namespace shtarkov {

// Slope and negated curvature in `mean` of log E expit(a), for a ~ Normal(mean, variance). expit is
// taken as a mixture of three normal distribution functions (Monahan and Stefanski, 1992), and
// those from formula 26.2.16 of Abramowitz and Stegun.
template <class V>
struct SmoothedLogit {
  V slope{}, curvature{};

  SHTARKOV_INLINE SmoothedLogit(V mean, V variance) {
    using S = ScalarOf<V>;
    constexpr S shares[] = {0.2522, 0.5852, 0.1626}, variances[] = {1.213, 2.995, 7.547};
    V mass{};
    for (int i = 0; i < 3; ++i) {
      const V scale = 1 / sqrt(variance + variances[i]);
      const V z = min(max(mean * scale, broadcast<V>(-8)), broadcast<V>(8));
      const V density = shares[i] * S(0.39894228) * exp_in_range(S(-0.5) * z * z);
      const V t = 1 / (1 + S(0.33267) * abs(z));
      const V tail = density * t * (S(0.4361836) + t * (S(-0.1201676) + t * S(0.937298)));
      mass += select(z < 0, tail, shares[i] - tail);
      slope += density * scale;
      curvature += density * scale * scale * z;
    }
    slope /= mass;
    curvature = max(slope * slope + curvature / mass, V{});
  }
};

template <class V>
class Posterior {
  using S = ScalarOf<V>;
  static constexpr int block = LaneModel<V>::block;

 public:
  Posterior(const Rows<S>& rows, const Prior& prior, int sweeps)
      : rows_(rows),
        prior_(prior),
        d_(rows.columns),
        sweeps_(sweeps),
        mean_(d_),
        root_(Index(d_ + 3) * d_),
        pull_(d_),
        crowd_gradient_(d_),
        step_(d_),
        sites_(sweeps > 0 ? rows.size : 0) {}

  // Starts from the mode under the prior's Gaussian factor, and overwrites its Hessian's factor.
  void fit(LaneModel<V>& model, const V* mode, Factor<V>& factor) {
    std::copy_n(mode, d_, mean_.begin());
    std::ranges::fill(pull_, V{});
    invert(factor);
    for (int sweep = 0; sweep < sweeps_; ++sweep) {
      propagate(model, factor, sweep == 0);
      invert(factor);
    }
  }

  // The log of the Gaussian's normalizer over that of the prior's Gaussian factor.
  V log_volume() const {
    V total{};
    for (int j = 0; j < d_; ++j)
      total += log(root_[j * d_ + j] * S(std::sqrt(prior_.precision[j])));
    return total;
  }

  // Standard normal coordinates to weights, in place.
  void colour(V* x) const {
    for (int j = 0; j < d_; ++j) {
      V value = mean_[j];
      for (int i = j; i < d_; ++i) value += root_[i * d_ + j] * x[i];
      x[j] = value;
    }
  }

  // The squared length of w in standard normal coordinates.
  V distance(const V* w) {
    V square{};
    for (int j = d_ - 1; j >= 0; --j) {
      V value = w[j] - mean_[j];
      for (int i = j + 1; i < d_; ++i) value -= root_[i * d_ + j] * step_[i];
      step_[j] = value / root_[j * d_ + j];
      square += step_[j] * step_[j];
    }
    return square;
  }

 private:
  // Updating all sites at once oscillates unless damped.
  static constexpr S damping = 0.75;

  // root = D^(-1/2) L^-1, lower triangular, so that root' root is the covariance.
  void invert(const Factor<V>& factor) {
    for (int i = 0; i < d_; ++i) {
      V* row = &root_[i * d_];
      row[i] = broadcast<V>(1);
      for (int j = i - 1; j >= 0; --j) row[j] = -factor.entries[packed(i, j)];
      for (int k = i - 1; k > 0; --k) {
        const V known = row[k];
        for (int j = 0; j < k; ++j) row[j] -= known * factor.entries[packed(k, j)];
      }
      const V scale = sqrt(factor.entries[packed(i, i)]);
      for (int j = 0; j <= i; ++j) row[j] *= scale;
    }
  }

  SHTARKOV_INLINE void row_variances(Index first, int count, V* variance) const {
    for (int t = 0; t < count; t += tile_rows) {
      V sums[tile_rows] = {};
      for (int i = 0; i < d_; i += 4) {
        const Products<V, 4, tile_rows> tile(rows_, first + t, &root_[i * d_], std::min(i + 4, d_));
        for (const auto& z : tile.z) {
          for (int b = 0; b < tile_rows; ++b) sums[b] += z[b] * z[b];
        }
      }
      std::copy_n(sums, tile_rows, variance + t);
    }
  }

  void propagate(LaneModel<V>& model, Factor<V>& factor, bool first_sweep) {
    std::ranges::fill(factor.entries, V{});
    std::ranges::fill(step_, V{});
    std::ranges::fill(crowd_gradient_, V{});
    V crowd = broadcast<V>(1);
    for_each_block<V>(rows_, [&](Index first, int count) {
      V variance[block], slope[block], curvature[block], crowd_slope[block];
      row_variances(first, count, variance);
      for_each_product(rows_, first, count, mean_.data(), [&](Index t, V a) {
        Site<V>& site = sites_[t];
        if (first_sweep) {
          const RowTerms<V> terms(a, model.labels[t]);
          site = {terms.curvature, terms.curvature * a - terms.slope};
        }
        const Site<V> next = site.template matched<SmoothedLogit<V>>(2 * model.labels[t] - 1, a,
                                                                     variance[t - first]);
        site.precision += damping * (next.precision - site.precision);
        site.shift += damping * (next.shift - site.shift);
        slope[t - first] = site.shift - site.precision * a;
        curvature[t - first] = site.precision;
        const V narrow = 1 / (S(prior_.width) + variance[t - first]);
        const V near = exp_in_range(max(S(-0.5) * a * a * narrow, broadcast<V>(-30)));
        const V term = S(prior_.influence[t]) * sqrt(S(prior_.width) * narrow) * near;
        crowd += term;
        crowd_slope[t - first] = -term * a * narrow;
      });
      model.add_rows(first, count, slope, curvature, step_.data(), factor.entries.data());
      model.add_rows(first, count, crowd_slope, nullptr, crowd_gradient_.data(), nullptr);
    });
    // The crowd enters by its mean gradient alone: its curvature has both signs.
    for (int j = 0; j < d_; ++j) {
      pull_[j] += damping * (S(prior_.power) * crowd_gradient_[j] / crowd - pull_[j]);
      step_[j] += pull_[j] - S(prior_.precision[j]) * mean_[j];
      factor.entries[packed(j, j)] += S(prior_.precision[j]);
    }
    factor.decompose();
    factor.solve(step_.data());
    for (int j = 0; j < d_; ++j) mean_[j] += step_[j];
  }

  const Rows<S>& rows_;
  Prior prior_;
  int d_, sweeps_;
  std::vector<V> mean_;
  std::vector<V> root_;  // row-major, with rows of zeros to fill the last tile
  std::vector<V> pull_, crowd_gradient_, step_;
  std::vector<Site<V>> sites_;
};

}  // namespace shtarkov

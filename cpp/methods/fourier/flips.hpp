// The inner integral where most labels are nearly certain. The product (17) then has few terms that
// matter, one for each likely set of flips, and the window's transform integrates each in closed
// form.
#pragma once

#include <algorithm>

#include "methods/fourier/inner.hpp"

namespace shtarkov::fourier {

template <int D>
class FlipSum {
 public:
  // Returns the modelled seconds that integrate() will take.
  double plan(const InnerIntegral<D>& inner) {
    // Let F be the cost of a set of flips, and Z(s) = sum over sets of e^(-s F). Then
    // P(F > f) < Z(1/2) / Z(1) e^(-f/2), and at most Z(s) e^(s f) sets have F < f.
    V log_whole{}, log_half{}, mean_cost{};
    Vector<D, V> mean{};
    for (const PackedRows<D>& rows : inner.rows) {
      const V cost = abs(rows.margin), flips = rows.count * rows.p;
      log_whole -= rows.count * log1p(-rows.p);
      log_half += rows.count * log1p(exp(cost * -0.5));
      mean_cost += flips * cost;
      for (int j = 0; j < D; ++j) mean[j] += flips * rows.a[j];
    }
    start_ = inner.to_kernel(combine(-1, sum_lanes(mean), -1, inner.ridge));
    if (inner.lattice > 0) start_[0] = off_slice * std::round(start_[0] / inner.lattice);
    log_start_ = -sum(log_whole);

    // F - centre is -w.g, so the kernel is below e^(-(F - centre)^2 / (4 spread)).
    const double centre = sum(mean_cost) - 2 * inner.penalty, spread = inner.radial_spread;
    const double excess = inner.depth + sum(log_half) + log_start_ - centre / 2;
    limit_ = centre + std::sqrt(spread * (spread + 4 * std::max(excess, 0.0))) - spread;
    if (limit_ < 0) return 0;

    std::array<V, 3> log_sets{};
    for (const PackedRows<D>& rows : inner.rows) {
      const auto affordable = (abs(rows.margin) <= limit_) & (rows.count > 0);
      if (!any(affordable)) continue;
      const V quarter = exp(abs(rows.margin) * -0.25);
      const std::array<V, 3> ratios{broadcast<V>(1), quarter, quarter * quarter};
      for (int k = 0; k < 3; ++k) {
        // Equal rows differ only in how many of them flip: a geometric series.
        const V series = min(rows.count * ratios[k], ratios[k] / (1.0001 - ratios[k]));
        log_sets[k] += select(affordable, log1p(series), V{});
      }
    }
    const auto bounds = sum_lanes(log_sets);
    log_count_ = std::min({bounds[0], bounds[1] + limit_ / 4 - 1.5, bounds[2] + limit_ / 2 - 1.5});
    return seconds_per_call + seconds_per_set * std::exp(std::min(log_count_, 100.0));
  }

  PerWindow<double> integrate(const InnerIntegral<D>& inner, const Windows& windows) {
    if (limit_ < 0) return {};
    list_sets(inner);
    PerWindow<V> totals{};
    // Terms that the kernel frequencies are queued, so that it is evaluated on full packs.
    constexpr int batch = vector_registers / 5;
    V log_weights[batch + 1]{}, arguments[batch + 1]{};
    double* const queued_log = reinterpret_cast<double*>(log_weights);
    double* const queued_argument = reinterpret_cast<double*>(arguments);
    int queued = 0;
    const double floor = -inner.depth - std::max(log_count_, 0.0), far = 2 * inner.depth + 2;
    for (const Set<double>& outer : costly_) {
      for (const Set<V>& inner : cheap_packs_) {
        if (inner.cost[0] + outer.cost > limit_) break;
        Vector<D, V> v;
        for (int j = 0; j < D; ++j) v[j] = inner.v[j] + outer.v[j];
        const V y = squared_norm(v) / 2, log_weight = inner.log_weight + outer.log_weight;
        const auto reached = (y < far) & (log_weight - y / 2 > floor);
        store_chosen(queued_log + queued, reached, log_weight);
        queued += store_chosen(queued_argument + queued, reached, y);
        if (queued < batch * width) continue;
        windows.add_kernels<batch>(totals, log_weights, arguments);
        log_weights[0] = log_weights[batch];
        arguments[0] = arguments[batch];
        queued -= batch * width;
      }
    }
    if (queued > 0) {
      std::fill(queued_log + queued, queued_log + batch * width, never);
      windows.add_kernels<batch>(totals, log_weights, arguments);
    }
    const double period = inner.lattice > 0 ? std::sqrt(2 * pi) / inner.lattice : 1;
    return scaled(period * inner.to_kernel.determinant, sum_lanes(totals));
  }

 private:
  static constexpr double seconds_per_call = 5e-7, seconds_per_set = 2e-9;
  static constexpr double never = -1e30;
  // In a slice, this puts a labeling with the wrong number of ones out of the kernel's reach.
  static constexpr double off_slice = 64;

  template <class T>
  struct Set {
    Vector<D, T> v;
    T cost, log_weight;
  };
  struct Flip {
    Vector<D> step;
    double cost, count;
  };

  // Every set of flips within the limit is one of costly_ joined with one of cheap_.
  void list_sets(const InnerIntegral<D>& inner) {
    flips_.clear();
    for (const PackedRows<D>& rows : inner.rows) {
      const V cost = abs(rows.margin);
      const auto affordable = (cost <= limit_) & (rows.count > 0);
      if (!any(affordable)) continue;
      Vector<D, V> step = inner.to_kernel(rows.a);
      if (inner.lattice > 0) step[0] = flip_sign(broadcast<V>(off_slice), step[0]);
      for (int lane = 0; lane < width; ++lane) {
        if (!affordable[lane]) continue;
        Flip& flip = flips_.emplace_back(Flip{{}, cost[lane], rows.count[lane]});
        for (int j = 0; j < D; ++j) flip.step[j] = step[j][lane];
      }
    }
    std::ranges::sort(flips_, {}, &Flip::cost);

    cheap_.assign(1, {});
    costly_.assign(1, {start_, 0, log_start_});
    const double enough = std::clamp(0.4 * std::exp(log_count_ / 2), double(width), 1000.0);
    std::size_t used = 0;
    while (used < flips_.size() && double(cheap_.size()) < enough) extend(cheap_, flips_[used++]);
    for (std::size_t t = flips_.size(); t > used; --t) extend(costly_, flips_[t - 1]);

    std::ranges::sort(cheap_, {}, &Set<double>::cost);
    cheap_packs_.assign((cheap_.size() + width - 1) / width, {{}, V{}, broadcast<V>(never)});
    for (std::size_t k = 0; k < cheap_.size(); ++k) {
      Set<V>& pack = cheap_packs_[k / width];
      for (int j = 0; j < D; ++j) pack.v[j][k % width] = cheap_[k].v[j];
      pack.cost[k % width] = cheap_[k].cost;
      pack.log_weight[k % width] = cheap_[k].log_weight;
    }
  }

  void extend(std::vector<Set<double>>& sets, const Flip& flip) const {
    const std::size_t before = sets.size();
    double log_ways = 0;
    for (double k = 1; k <= flip.count && k * flip.cost <= limit_; ++k) {
      if (flip.count > 1) log_ways += std::log((flip.count - k + 1) / k);
      for (std::size_t i = 0; i < before; ++i) {
        if (sets[i].cost + k * flip.cost > limit_) continue;
        sets.push_back({combine(1, sets[i].v, k, flip.step), sets[i].cost + k * flip.cost,
                        sets[i].log_weight + log_ways - k * flip.cost});
      }
    }
  }

  Vector<D> start_;   // the kernel's argument when nothing flips
  double log_start_;  // the log-probability of that
  double limit_;      // sets that cost more are neglected
  double log_count_;  // of the sets within the limit, roughly
  std::vector<Flip> flips_;
  std::vector<Set<double>> cheap_, costly_;
  std::vector<Set<V>> cheap_packs_;
};

}  // namespace shtarkov::fourier

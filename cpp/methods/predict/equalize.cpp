#include "methods/predict/equalize.hpp"

#include "loss/lane_model.hpp"
#include "methods/predict/grid.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;

constexpr Index atoms_per_task = 256;
// Only statistics within the first distance of real ones, in standard deviations, are equalized:
// serving the others would waste weight. Atoms past the second distance are dropped.
constexpr double real_within = 0.3, kept_within = 5.5;
// An atom counts towards a ratio if it adds more than exp(this).
constexpr double least_log_share = -14;
// Under a weak penalty the grid is far finer than the statistics need. Atoms within this squared
// distance of each other, in standard deviations, share one ratio.
constexpr double shared_within = 0.02;
constexpr double ratio_tolerance = 1e-3;
// The last sweeps gain little, so only a small grid gets many: this many terms in all.
constexpr Index terms_allowed = 100'000'000, least_sweeps = 30, most_sweeps = 400;

struct Statistic {
  std::array<double, largest_grid_dimension> statistic;
  double best_fit;  // F(s)
  double distance;  // in standard deviations, at least, from the statistics of real labelings
  Index leader;     // the atom whose ratio this one takes, if both are real
  std::vector<std::int32_t> neighbours;  // the first atom of each pack that counts
};

class Equalizer {
 public:
  Equalizer(const Design& design, const Atoms& atoms, int threads)
      : design_(design),
        atoms_(atoms),
        threads_(threads),
        rows_{design.entries, design.size, design.dimension()},
        targets_(atoms.size),
        offsets_(atoms.size),
        log_ratios_(atoms.size) {
    for (Index t = 0; t < design.size; ++t) {
      for (int j = 0; j < design.dimension(); ++j) {
        column_top_[j] += std::max(design.row(t)[j], 0.0);
        column_bottom_[j] += std::min(design.row(t)[j], 0.0);
      }
    }
  }

  void run() {
    in_parallel([&](Index begin, Index end) { find_statistics(begin, end); });
    choose_leaders();
    in_parallel([&](Index begin, Index end) { find_neighbours(begin, end); });
    const std::vector<Index> anchors = choose_anchors();
    double* log_weights = atoms_.field(Atoms::log_weight);
    Index terms = 1;
    for (const Statistic& target : targets_) terms += std::ssize(target.neighbours) * lanes<V>;
    const Index sweeps = std::clamp(terms_allowed / terms, least_sweeps, most_sweeps);
    for (Index sweep = 0; sweep < sweeps; ++sweep) {
      in_parallel([&](Index begin, Index end) { measure(begin, end); });
      double worst = 0;
      for (Index i = 0; i < atoms_.size; ++i) {
        log_weights[i] -= log_ratios_[anchors[i]];
        offsets_[i] -= log_ratios_[anchors[i]];
        worst = std::max(worst, std::abs(log_ratios_[i]));
      }
      if (worst < ratio_tolerance) break;
    }
    for (Index i = 0; i < atoms_.size; ++i) {
      if (targets_[i].distance > kept_within) log_weights[i] = log_weight_of_padding;
    }
  }

 private:
  void in_parallel(const std::function<void(Index, Index)>& work) const {
    parallel_ranges(atoms_.size, atoms_per_task, threads_, work);
  }

  // Real statistics satisfy v.s <= sum_t max(v.x_t, 0) for every v; w and the axes are tried.
  void find_statistics(Index begin, Index end) {
    const int d = atoms_.dimension;
    LaneModel<V> model(rows_);
    V w[largest_grid_dimension], s[largest_grid_dimension], H[packed(largest_grid_dimension)];
    for (Index i = begin; i < end; i += lanes<V>) {
      for (int j = 0; j < d; ++j) w[j] = load<V>(atoms_.coordinate(j) + i);
      const V log_partition = model.evaluate(w, s, H);
      V along{}, variance{}, penalty{}, distance{};
      for (int j = 0; j < d; ++j) {
        const double metric = design_.weights.metric[j];
        s[j] += metric * w[j];
        H[packed(j, j)] += metric + 1e-12;
        penalty += metric * w[j] * w[j] / 2;
        along += w[j] * s[j];
        for (int k = 0; k <= j; ++k) variance += (k < j ? 2 : 1) * H[packed(j, k)] * w[j] * w[k];
        const V outside = max(s[j] - column_top_[j], column_bottom_[j] - s[j]);
        distance = max(distance, outside / sqrt(H[packed(j, j)]));
      }
      V support{};
      for (Index t = 0; t < design_.size; ++t) {
        V z{};
        for (int j = 0; j < d; ++j) z += design_.row(t)[j] * w[j];
        support += max(z, V{});
      }
      distance = max(distance, (along - support) / sqrt(max(variance, broadcast<V>(1e-6))));
      const V log_factor = log(load<V>(atoms_.field(Atoms::factor) + i));
      store(&offsets_[i],
            log_factor + load<V>(atoms_.field(Atoms::log_weight) + i) - log_partition);
      for (int lane = 0; lane < lanes<V>; ++lane) {
        Statistic& target = targets_[i + lane];
        for (int j = 0; j < d; ++j) target.statistic[j] = s[j][lane];
        target.best_fit = (along - log_partition - penalty)[lane];
        target.distance = distance[lane];
      }
    }
  }

  // Atoms that follow each other lie along a line of the grid.
  void choose_leaders() {
    for (Index i = 0, leader = 0; i < atoms_.size; ++i) {
      double square = 0;
      for (int j = 0; j < atoms_.dimension; ++j) {
        square += (targets_[i].statistic[j] - targets_[leader].statistic[j]) *
                  (atoms_.coordinate(j)[i] - atoms_.coordinate(j)[leader]);
      }
      const bool real = std::max(targets_[i].distance, targets_[leader].distance) <= real_within;
      if (!(real && square < shared_within)) leader = i;
      targets_[i].leader = leader;
    }
  }

  // log of weight(w) P(s | w) / exp F(s), for the pack of atoms w from `first` on.
  SHTARKOV_INLINE V log_shares(const Statistic& target, Index first) const {
    V total = load<V>(&offsets_[first]) - target.best_fit;
    for (int j = 0; j < atoms_.dimension; ++j) {
      total += target.statistic[j] * load<V>(atoms_.coordinate(j) + first);
    }
    return total;
  }

  void find_neighbours(Index begin, Index end) {
    // Atoms are taken a stretch at a time, which stays in cache for all the statistics.
    constexpr Index stretch = 512;
    for (Index from = 0; from < atoms_.size; from += stretch) {
      const Index to = std::min(atoms_.size, from + stretch);
      for (Index i = begin; i < end; ++i) {
        Statistic& target = targets_[i];
        if (target.distance > real_within || target.leader != i) continue;
        V top = broadcast<V>(least_log_share);
        for (Index n = from; n < to; n += lanes<V>) top = max(top, log_shares(target, n));
        if (!any(top > least_log_share)) continue;
        for (Index n = from; n < to; n += lanes<V>) {
          if (any(log_shares(target, n) > least_log_share)) target.neighbours.push_back(int(n));
        }
      }
    }
  }

  // An atom is divided by its leader's ratio or, if its statistic is not real, by that of the real
  // one to whose probability it adds most.
  std::vector<Index> choose_anchors() const {
    std::vector<Index> anchors(atoms_.size);
    std::vector<double> best(atoms_.size);
    for (Index i = 0; i < atoms_.size; ++i) {
      anchors[i] = targets_[i].leader;
      best[i] = targets_[anchors[i]].neighbours.empty() ? least_log_share : HUGE_VAL;
    }
    for (Index i = 0; i < atoms_.size; ++i) {
      for (const Index first : targets_[i].neighbours) {
        const V shares = log_shares(targets_[i], first);
        if (!any(shares > load<V>(&best[first]))) continue;
        for (int lane = 0; lane < lanes<V>; ++lane) {
          if (shares[lane] <= best[first + lane]) continue;
          best[first + lane] = shares[lane];
          anchors[first + lane] = i;
        }
      }
    }
    return anchors;
  }

  void measure(Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Statistic& target = targets_[i];
      V ratio{};
      for (const Index first : target.neighbours) {
        ratio += exp_in_range(max(log_shares(target, first), broadcast<V>(-100)));
      }
      log_ratios_[i] = target.neighbours.empty() ? 0 : std::log(sum(ratio));
    }
  }

  const Design& design_;
  const Atoms atoms_;
  const int threads_;
  const Rows<double> rows_;
  std::array<double, largest_grid_dimension> column_top_{}, column_bottom_{};
  std::vector<Statistic> targets_;
  std::vector<double> offsets_;  // log weight(w) - A(w)
  std::vector<double> log_ratios_;
};

}  // namespace

void equalize(const Design& design, const Atoms& atoms, int threads) {
  Equalizer(design, atoms, threads).run();
}

}  // namespace shtarkov

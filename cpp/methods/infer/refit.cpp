#include "methods/infer/refit.hpp"

#include <random>

#include "methods/fit/fit.hpp"
#include "simd/random.hpp"

namespace shtarkov {
namespace {

// The core's stream, as the standard library's distributions take it.
struct Generator {
  using result_type = std::uint64_t;
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{0}; }
  result_type operator()() { return random.bits(); }

  Random<double> random;
};

// A dataset with new labels. A row with a count splits into its failures and its successes.
struct Drawn : Dataset {
  Drawn(const Refits& refits, Index shard) : Dataset(refits.data) {
    Generator generator{{refits.seed, std::uint64_t(shard)}};
    labels_.reserve(size);
    for (Index t = 0; t < size; ++t) {
      const double p = refits.probabilities[t];
      if (counts) {
        const double ones =
            double(std::binomial_distribution<std::int64_t>(std::int64_t(counts[t]), p)(generator));
        add_row(t, 0, counts[t] - ones);
        add_row(t, 1, ones);
      } else {
        labels_.push_back(generator.random.uniform() < p);
      }
    }
    labels = labels_.data();
    if (counts) entries = entries_.data(), counts = counts_.data(), size = std::ssize(counts_);
  }

 private:
  void add_row(Index t, double label, double count) {
    if (count == 0) return;
    entries_.insert(entries_.end(), row(t), row(t) + columns);
    labels_.push_back(label);
    counts_.push_back(count);
  }

  std::vector<double> entries_, labels_, counts_;
};

}  // namespace

void refit(const Refits& refits, Index first, Index count, int threads, double* rows) {
  const int d = refits.data.dimension();
  const std::vector<double> no_penalty(d);
  parallel_for(count, threads, [&](Index k) {
    const Solution solution = fit(Drawn(refits, first + k), {no_penalty.data(), d, false},
                                  Objective::loss, refits.start, refits.tolerance, 1);
    double* row = std::ranges::copy(solution.w, rows + k * (d + 2)).out;
    row[0] = solution.overlaps, row[1] = solution.separated;
  });
}

}  // namespace shtarkov

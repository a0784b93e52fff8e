#include "methods/exact/enumerate.hpp"

#include <bit>

#include "solver/mixed.hpp"

namespace shtarkov {
namespace {

using Labeling = std::uint64_t;  // bit k is the label of the k-th least influential row

// The rest of the tolerance is left for the solves that go on in double precision.
constexpr double budget_share = 0.7;
// Credit may loosen a start by this much; more saves no further Newton step.
constexpr double most_looseness = 64;

// The rows in order of how far flipping their label moves the solution, least first.
std::vector<int> by_influence(const Design& design) {
  std::vector<double> influence(design.size);
  for (Index t = 0; t < design.size; ++t) {
    for (int j = 0; j < design.dimension(); ++j) {
      influence[t] += design.row(t)[j] * design.row(t)[j] / (0.25 + design.weights.metric[j]);
    }
  }
  std::vector<int> order(design.size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int t) { return influence[t]; });
  return order;
}

// The place of a labeling among the terms, in the caller's order of rows.
Labeling index_of(Labeling labeling, const std::vector<int>& order) {
  Labeling index = 0;
  for (std::size_t k = 0; k < order.size(); ++k) index |= (labeling >> k & 1) << order[k];
  const Labeling last = Labeling{1} << (order.size() - 1);
  return index & last ? ~index & (last - 1) : index;
}

// One shard. Its number gives the labels of the most influential rows, the lane number gives the
// next few, and a Gray code walks the rest, flipping the least influential row most often.
template <int D>
TermSum walk(const MixedRows& rows, const std::vector<int>& order, int shard_bits, Index shard,
             double tolerance, double* terms) {
  using Doubles = typename MixedSolver<D>::Doubles;
  const int size = int(order.size());
  const int free_bits = size - 1 - shard_bits;
  const int lane_bits = std::min(free_bits, std::countr_zero(unsigned(lanes<Doubles>)));
  const int gray_bits = free_bits - lane_bits;
  // Lanes beyond 2^lane_bits repeat earlier ones.
  const auto first_labeling = [&](int lane) {
    return Labeling(shard) << free_bits | Labeling(lane & ((1 << lane_bits) - 1)) << gray_bits;
  };

  MixedSolver<D> solver(rows, tolerance);
  for (int t = gray_bits; t < size; ++t) {
    double labels[lanes<Doubles>];
    for (int lane = 0; lane < lanes<Doubles>; ++lane) labels[lane] = first_labeling(lane) >> t & 1;
    solver.relabel(t, load<Doubles>(labels));
  }

  std::vector corrections(gray_bits, typename MixedSolver<D>::Correction(rows.weights.dimension));

  // Only the mean error counts, so solves that end inside the tolerance leave `credit` for others.
  // That spares a pack from waiting on its slowest lane.
  const double budget = budget_share * tolerance;
  double credit = 0, last_sum = 1;
  // Sums are gathered in runs, which keeps their rounding small however long the shard is.
  constexpr Labeling run = 1024;
  const Labeling steps = Labeling{1} << gray_bits;
  Doubles total{}, error{};
  for (Labeling start = 0; start < steps; start += run) {
    throw_if_stopped();
    Doubles run_total{};
    for (Labeling step = start; step < std::min(start + run, steps); ++step) {
      const Labeling gray = step ^ step >> 1;
      const int t = std::countr_zero(step);
      if (step > 0) solver.relabel(t, broadcast<Doubles>(double(gray >> t & 1)));
      const double looseness = std::clamp(4 * credit / (last_sum * budget), 1.0, most_looseness);
      solver.approach(looseness, step > 0 ? &corrections[t] : nullptr);
      auto [term, bound] = solver.settle();
      double earned = sum(term * (budget - bound));
      if (terms ? !all(bound <= tolerance) : !(credit + earned >= 0)) {
        const auto minimum = solver.finish();
        term = exp(-minimum.objective);
        bound = minimum.error;
        earned = std::max(0.0, sum(term * (budget - bound)));
      }
      credit += earned;
      if (step % 4 == 0) last_sum = sum(term);
      run_total += term;
      error += term * bound;
      for (int lane = 0; terms && lane < lanes<Doubles>; ++lane) {
        terms[index_of(first_labeling(lane) | gray, order)] = term[lane];
      }
    }
    total += run_total;
  }
  const double repeats = lanes<Doubles> >> lane_bits;
  return {sum(total) / repeats, sum(error) / repeats};
}

// The sets of `ones` rows in colexicographic order, from the one at a given place in that order.
class Combination {
 public:
  Combination(Index size, Index ones, Index place) : members_(ones) {
    for (Index k = ones, top = size; k > 0; --k) {
      // The largest member is the largest m with C(m, k) <= place.
      Index member = k - 1;
      for (Index step = std::bit_floor(std::uint64_t(top)); step > 0; step /= 2) {
        if (member + step < top && choose(member + step, k) <= place) member += step;
      }
      top = member;
      members_[k - 1] = top;
      place -= choose(top, k);
    }
  }

  const std::vector<Index>& members() const { return members_; }

  void advance() {
    std::size_t k = 0;
    for (; k + 1 < members_.size() && members_[k] + 1 == members_[k + 1]; ++k)
      members_[k] = Index(k);
    ++members_[k];
  }

 private:
  static Index choose(Index n, Index k) {
    __int128 ways = 1;
    for (Index i = 0; i < k; ++i) ways = ways * (n - i) / (i + 1);
    return Index(ways);
  }

  std::vector<Index> members_;
};

// The combinations from `begin` to `end`. Each lane walks its own stretch of them.
TermSum walk_slice(const SliceEnumeration& slice, const MixedRows& rows, Index begin, Index end) {
  using Doubles = MixedSolver<>::Doubles;
  constexpr int width = lanes<Doubles>;
  const Index size = slice.design.size, stretch = (end - begin + width - 1) / width;
  std::vector<Combination> sets;
  for (int lane = 0; lane < width; ++lane) {
    sets.emplace_back(size, slice.ones, std::min(begin + lane * stretch, end - 1));
  }
  MixedSolver<> solver(rows, slice.tolerance);
  std::vector<double> labels(size * width);
  Doubles total{}, error{};
  for (Index step = 0; step < stretch; ++step) {
    throw_if_stopped();
    double counted[width];
    std::ranges::fill(labels, 0);
    for (int lane = 0; lane < width; ++lane) {
      counted[lane] = begin + lane * stretch + step < end;
      if (step > 0 && counted[lane]) sets[lane].advance();
      for (Index t : sets[lane].members()) labels[t * width + lane] = 1;
    }
    for (Index t = 0; t < size; ++t) solver.relabel(t, load<Doubles>(&labels[t * width]));
    solver.approach();
    const auto [objective, bound] = solver.finish();
    const Doubles term = load<Doubles>(counted) * exp(-(objective + slice.log_scale));
    total += term;
    error += term * bound;
  }
  return {sum(total), sum(error)};
}

}  // namespace

void enumerate_slice(const SliceEnumeration& slice, Index first, Index count, int threads,
                     TermSum* sums) {
  const MixedRows rows(slice.design);
  parallel_for(count, threads, [&](Index k) {
    const Index begin = (first + k) * slice.shard_size;
    sums[k] = walk_slice(slice, rows, begin, std::min(begin + slice.shard_size, slice.labelings));
  });
}

void enumerate(const Enumeration& enumeration, Index first, Index count, int threads, TermSum* sums,
               double* terms) {
  static constexpr std::array walks = {walk<dynamic>, walk<1>, walk<2>, walk<3>, walk<4>,
                                       walk<5>,       walk<6>, walk<7>, walk<8>};
  const Design& design = enumeration.design;
  const std::size_t d = design.dimension();
  const auto chosen = walks[d < walks.size() ? d : dynamic];
  const std::vector<int> order = by_influence(design);
  const auto reordered = [&](const double* entries, int columns) {
    std::vector<double> result;
    for (int t : order)
      result.insert(result.end(), entries + t * columns, entries + (t + 1) * columns);
    return result;
  };
  const auto entries = reordered(design.entries, design.columns);
  const auto source = reordered(design.source.entries, design.source.columns);
  Design sorted = design;
  sorted.entries = entries.data();
  sorted.source.entries = source.empty() ? nullptr : source.data();
  const MixedRows rows(sorted);
  parallel_for(count, threads, [&](Index k) {
    sums[k] = chosen(rows, order, enumeration.shard_bits, first + k, enumeration.tolerance, terms);
  });
}

}  // namespace shtarkov

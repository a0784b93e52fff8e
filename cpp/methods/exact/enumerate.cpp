#include "methods/exact/enumerate.hpp"

#include <bit>

#include "solver/mixed.hpp"

namespace shtarkov {
namespace {

using Labeling = std::uint64_t;  // bit k is the label of the k-th least influential row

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

  MixedSolver<D> solver(rows, {.tolerance = tolerance, .noise = rows.noise});
  for (int t = gray_bits; t < size; ++t) {
    double labels[lanes<Doubles>];
    for (int lane = 0; lane < lanes<Doubles>; ++lane) labels[lane] = first_labeling(lane) >> t & 1;
    solver.relabel(t, load<Doubles>(labels));
  }

  std::vector misses(gray_bits, typename MixedSolver<D>::Miss(rows.weights.dimension));

  // Only the mean error counts, so solves that end inside the tolerance leave `credit` for others.
  // That spares a pack from waiting on its slowest lane.
  const double budget = 0.7 * tolerance;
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
      const double looseness = std::clamp(4 * credit / (last_sum * budget), 1.0, 64.0);
      solver.approach(looseness, step > 0 ? &misses[t] : nullptr);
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

}  // namespace

void enumerate(const Enumeration& enumeration, Index first, Index count, int threads, TermSum* sums,
               double* terms) {
  static constexpr std::array walks = {walk<dynamic>, walk<1>, walk<2>, walk<3>, walk<4>,
                                       walk<5>,       walk<6>, walk<7>, walk<8>};
  const Design& design = enumeration.design;
  const std::size_t d = design.dimension();
  const auto chosen = walks[d < walks.size() ? d : dynamic];
  const std::vector<int> order = by_influence(design);
  std::vector<double> sorted;
  for (int t : order) sorted.insert(sorted.end(), design.row(t), design.row(t + 1));
  const MixedRows rows({sorted.data(), design.size, design.weights});
  parallel_for(count, threads, [&](Index k) {
    sums[k] = chosen(rows, order, enumeration.shard_bits, first + k, enumeration.tolerance, terms);
  });
}

}  // namespace shtarkov

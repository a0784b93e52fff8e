#include "methods/exact/enumerate.hpp"

#include <bit>
#include <utility>

#include "methods/exact/error_credit.hpp"
#include "solver/cold_starts.hpp"
#include "solver/mixed.hpp"

namespace shtarkov {
namespace {

using Labeling = std::uint64_t;  // bit k is the label of the k-th least influential row

// Sums are gathered in runs of this many packs, which keeps their rounding small.
constexpr int run_bits = 10;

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

  ErrorCredit<MixedSolver<D>> credit(tolerance, terms != nullptr);
  constexpr Labeling run = 1 << run_bits;
  const Labeling steps = Labeling{1} << gray_bits;
  Doubles total{}, error{};
  for (Labeling start = 0; start < steps; start += run) {
    throw_if_stopped();
    Doubles run_total{};
    for (Labeling step = start; step < std::min(start + run, steps); ++step) {
      const Labeling gray = step ^ step >> 1;
      const int t = std::countr_zero(step);
      if (step > 0) solver.relabel(t, broadcast<Doubles>(double(gray >> t & 1)));
      solver.approach(credit.looseness(), step > 0 ? &corrections[t] : nullptr);
      const auto [term, bound] = credit.settle(solver);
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

// In fewer dimensions, cold starts save too little to be compiled for each.
constexpr int least_cold_dimension = 8;

// Whether one flipped label moves the solution too far for a start from its neighbour to help.
bool suits_cold_starts(const Design& design, int shard_bits) {
  // The two ways take equally long where a flip moves its own row's predictor by this, on average.
  constexpr double far_move = 9, curvature_near_separation = 0.03;
  constexpr int least_free_bits = 8;  // enough labelings to pack the slow ones together
  double move = 0;
  for (int j = 0; j < design.dimension(); ++j) {
    move += 1 / (curvature_near_separation + design.weights.metric[j]) / double(design.size);
  }
  return move > far_move && !design.weights.ball && design.dimension() >= least_cold_dimension &&
         design.size - 1 - shard_bits >= least_free_bits;
}

// The same shard, with no labeling started from another.
template <int D>
TermSum sum_from_cold(const MixedRows& rows, int shard_bits, Index shard, double tolerance) {
  using Doubles = typename MixedSolver<D>::Doubles;
  const int free_bits = int(rows.doubles.size) - 1 - shard_bits;
  const int bits = std::min(free_bits, run_bits + std::countr_zero(unsigned(lanes<Doubles>)));
  MixedSolver<D> solver(rows, tolerance);
  ErrorCredit<MixedSolver<D>> credit(tolerance, false);
  ColdStarts<D> starts(rows.singles, rows.weights);
  Doubles total{}, error{};
  double separable = 0;
  for (Labeling run = 0; run >> free_bits == 0; run += Labeling{1} << bits) {
    throw_if_stopped();
    starts.begin(Labeling(shard) << free_bits | run, bits);
    Doubles run_total{};
    for (auto counted = starts.next(); any(counted); counted = starts.next()) {
      credit.add_exact(starts.separable - std::exchange(separable, starts.separable));
      solver.approach_from(starts.labels.data(), starts.start(), credit.looseness());
      const auto weight = select(counted, broadcast<Pack<float>>(1), Pack<float>{});
      const auto [term, bound] = credit.settle(solver, widen(weight));
      run_total += term;
      error += term * bound;
    }
    total += run_total;
  }
  return {sum(total) + starts.separable, sum(error)};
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
  const bool cold = !terms && suits_cold_starts(design, enumeration.shard_bits);
  const auto from_cold =
      d == least_cold_dimension ? sum_from_cold<least_cold_dimension> : sum_from_cold<dynamic>;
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
    const auto [bits, tolerance] = std::pair{enumeration.shard_bits, enumeration.tolerance};
    sums[k] = cold ? from_cold(rows, bits, first + k, tolerance)
                   : chosen(rows, order, bits, first + k, tolerance, terms);
  });
}

}  // namespace shtarkov

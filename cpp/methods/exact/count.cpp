#include "methods/exact/count.hpp"

#include "solver/mixed.hpp"

namespace shtarkov {
namespace {

// Values of s that wait to be solved: each is its coordinates less their means, then its entry in
// the table. They come in the order of a path that moves between neighbours.
using Points = std::vector<double>;
constexpr std::size_t points_in_batch = 8192;

// Each lane walks its own stretch of the path.
template <int D>
TermSum solve_points(const Counting& counting, const MixedRows& rows, bool logarithmic,
                     const Points& points) {
  using Doubles = typename MixedSolver<D>::Doubles;
  const Lattice& lattice = counting.lattice;
  const int m = lattice.dimension;
  const Index size = Index(points.size()) / (m + 1);
  const Index stretch = (size + lanes<Doubles> - 1) / lanes<Doubles>;
  MixedSolver<D> solver(rows, counting.tolerance);
  std::vector<double> gathered((m + 2) * lanes<Doubles>);
  const auto field = [&](int j) { return load<Doubles>(gathered.data() + j * lanes<Doubles>); };
  Doubles total{}, error{};
  for (Index step = 0; step < stretch; ++step) {
    throw_if_stopped();
    for (int lane = 0; lane < lanes<Doubles>; ++lane) {
      const Index point = lane * stretch + step;
      for (int j = 0; j <= m; ++j) {
        gathered[j * lanes<Doubles> + lane] = points[std::min(point, size - 1) * (m + 1) + j];
      }
      gathered[(m + 1) * lanes<Doubles> + lane] = point < size;
    }
    for (Index g = 0; g < lattice.groups; ++g) {
      Doubles ones = broadcast<Doubles>(lattice.counts[g] / 2);
      for (int j = 0; j < m; ++j) ones += counting.spread[g * m + j] * field(j);
      solver.relabel(g, ones);
    }
    solver.approach();
    const auto [objective, bound] = solver.finish();
    const Doubles exponent = -(objective + counting.log_scale);
    const Doubles term =
        field(m + 1) * (logarithmic ? exp(field(m) + exponent) : field(m) * exp(exponent));
    total += term;
    error += term * bound;
  }
  return {sum(total), sum(error)};
}

// Visits every value of s below some values of coordinate 0, depth first.
class StatisticWalk {
 public:
  StatisticWalk(const Counting& counting, const CountTables& tables, const MixedRows& rows)
      : counting_(counting),
        tables_(tables),
        rows_(rows),
        last_(counting.lattice.dimension - 1),
        storage_(last_ + 1),
        point_(last_ + 2),
        backwards_(last_ + 1),
        ones_(last_ + 1) {
    for (Index g = 0; g < counting.lattice.groups; ++g) {
      for (int j = 0; j <= last_; ++j) ones_[j] += counting.spread[g * (last_ + 1) + j];
    }
  }

  TermSum sum_over(Index begin, Index end) {
    total_ = {};
    visit(0, counting_.first_table, begin, end);
    solve_waiting();
    return total_;
  }

 private:
  void visit(int stage, const double* table, Index begin, Index end) {
    const Index slice_size = tables_.slice_size(stage);
    const double none = tables_.none(), mean = double(tables_.extent(stage) - 1) / 2;
    backwards_[stage] = !backwards_[stage];
    for (Index k = begin; k < end; ++k) {
      const Index value = backwards_[stage] ? begin + end - 1 - k : k;
      const double* slice = table + value * slice_size;
      if (std::all_of(slice, slice + slice_size, [&](double entry) { return entry <= none; }))
        continue;
      point_[stage] = double(value) - mean;
      if (stage < last_) {
        visit(stage + 1, tables_.build(stage + 1, slice, storage_[stage + 1]), 0,
              tables_.extent(stage + 1));
        continue;
      }
      if (counting_.imbalance >= 0 && !in_slice()) continue;
      point_.back() = *slice;
      for (double field : point_) waiting_.push_back(field);
      if (waiting_.size() == points_in_batch * point_.size()) solve_waiting();
    }
  }

  bool in_slice() const {
    const double excess = std::inner_product(ones_.begin(), ones_.end(), point_.begin(), 0.0);
    return std::abs(std::abs(excess) - counting_.imbalance) < 0.25;  // both are multiples of 1/2
  }

  void solve_waiting() {
    if (waiting_.empty()) return;
    static constexpr std::array solvers = {solve_points<dynamic>, solve_points<dynamic>,
                                           solve_points<2>, solve_points<3>, solve_points<4>};
    const std::size_t d = counting_.design.dimension();
    const TermSum batch = solvers[d < solvers.size() ? d : dynamic](
        counting_, rows_, tables_.logarithmic(), waiting_);
    total_.sum += batch.sum;
    total_.error += batch.error;
    waiting_.clear();
  }

  const Counting& counting_;
  const CountTables& tables_;
  const MixedRows& rows_;
  int last_;
  std::vector<std::vector<double>> storage_;
  std::vector<double> point_;
  std::vector<char> backwards_;
  std::vector<double> ones_;  // its product with a point is the number of ones, less T/2
  Points waiting_;
  TermSum total_;
};

}  // namespace

void count_labelings(const Counting& counting, Index first, Index count, int threads,
                     TermSum* sums) {
  const CountTables tables(counting.lattice);
  const MixedRows rows(counting.design);
  const Index extent = tables.extent(0);
  parallel_for(count, threads, [&](Index k) {
    const Index begin = (first + k) * counting.shard_width, end = begin + counting.shard_width;
    StatisticWalk walk(counting, tables, rows);
    const TermSum mirrored = walk.sum_over(begin, std::min(end, extent / 2));
    const TermSum middle = walk.sum_over(extent / 2, std::min(end, (extent + 1) / 2));
    const double share = counting.imbalance > 0 ? 0.5 : 1;  // both sides were summed
    sums[k] = {share * (2 * mirrored.sum + middle.sum),
               share * (2 * mirrored.error + middle.error)};
  });
}

}  // namespace shtarkov

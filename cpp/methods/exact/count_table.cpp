#include "methods/exact/count_table.hpp"

#include <algorithm>
#include <numeric>

#include "simd/math.hpp"

namespace shtarkov {
namespace {

using Run = Pair<Pair<Pack<double>>>;
constexpr Index run = lanes<Run>;
constexpr double log_of_none = -1e300;

std::vector<double> binomial_coefficients(Index n, bool logarithmic) {
  std::vector<double> c(n + 1, logarithmic ? 0 : 1);
  double lost = 0;  // Kahan's sum: a difference of log-gammas would cost several digits
  for (Index k = 1; 2 * k <= n; ++k) {
    const double ratio = double(n - k + 1) / double(k);
    if (logarithmic) {
      const double term = std::log(ratio) - lost;
      c[k] = c[k - 1] + term;
      lost = (c[k] - c[k - 1]) - term;
    } else {
      c[k] = c[k - 1] * ratio;
    }
    c[n - k] = c[k];
  }
  return c;
}

// table[i] <- sum_k c[k] table[i - k shift], in place from the top down. Only the first `filled`
// entries hold counts on entry, and there is a margin of `run` entries at each end.
void convolve(double* table, Index filled, Index shift, const std::vector<double>& c,
              bool logarithmic) {
  const Index most = Index(c.size()) - 1;
  for (Index i = (filled + most * shift - 1) / run * run; i >= 0; i -= run) {
    if (i % (256 * run) == 0) throw_if_stopped();
    const Index first = i < filled ? 0 : (i - filled) / shift + 1;
    const Index last = std::min(most, (i + run - 1) / shift);
    const auto entries = [&](Index k) { return load<Run>(table + i - k * shift); };
    Run total{};
    if (logarithmic) {
      Run top = broadcast<Run>(log_of_none);
      for (Index k = first; k <= last; ++k) top = max(top, entries(k) + c[k]);
      for (Index k = first; k <= last; ++k) {
        total += exp_in_range(max(entries(k) + c[k] - top, broadcast<Run>(-700)));
      }
      total = top + log(max(total, broadcast<Run>(1)));
    } else {
      for (Index k = first; k <= last; ++k) total += c[k] * entries(k);
    }
    store(table + i, total);
  }
}

// Copies a dense box into a larger one, and returns the end of what it read.
const double* place(const double* from, double* to, const Index* extents, const Index* strides,
                    Index axes) {
  if (axes == 1) return std::copy_n(from, *extents, to), from + *extents;
  for (Index i = 0; i < *extents; ++i)
    from = place(from, to + i * *strides, extents + 1, strides + 1, axes - 1);
  return from;
}

}  // namespace

CountTables::CountTables(const Lattice& lattice)
    : logarithmic_(lattice.offsets ||
                   std::accumulate(lattice.counts, lattice.counts + lattice.groups, 0.0) > 1000),
      stages_(lattice.dimension - lattice.free + 1) {
  const int m = lattice.dimension;
  std::vector<Index> extents(m, 1);
  std::vector<std::vector<Index>> members_of(stages_.size());
  for (Index g = 0; g < lattice.groups; ++g) {
    const std::int64_t* step = lattice.steps + g * m;
    const Index first = std::find_if(step, step + m, [](auto k) { return k != 0; }) - step;
    if (first < m) members_of[std::min<Index>(first, m - lattice.free)].push_back(g);
  }
  for (int i = 0; i < std::ssize(stages_); ++i) {
    Stage& stage = stages_[i];
    const std::vector<Index>& members = members_of[i];
    stage.incoming.assign(extents.begin() + i, extents.end());
    for (Index g : members) {
      for (int j = i; j < m; ++j)
        extents[j] += Index(lattice.counts[g]) * std::abs(lattice.steps[g * m + j]);
    }
    stage.extents.assign(extents.begin() + i, extents.end());
    stage.strides.assign(m - i, 1);
    for (int axis = m - i - 1; axis > 0; --axis)
      stage.strides[axis - 1] = stage.strides[axis] * stage.extents[axis];
    for (Index g : members) {
      const Index count = Index(lattice.counts[g]);
      Index shift = 0;
      for (int j = i; j < m; ++j) {
        const Index move = lattice.steps[g * m + j] * stage.strides[j - i];
        shift += move;
        stage.origin += count * std::max<Index>(-move, 0);
      }
      stage.factors.push_back({shift, binomial_coefficients(count, logarithmic_)});
      for (Index k = 0; lattice.offsets && k <= count; ++k)
        stage.factors.back().coefficients[k] += double(k) * lattice.offsets[g];
    }
    // The filled part of the table grows slowest with the short shifts first.
    std::ranges::stable_sort(stage.factors, {}, &Binomial::shift);
  }
}

double CountTables::none() const { return logarithmic_ ? log_of_none : 0; }

const double* CountTables::build(int index, const double* slice,
                                 std::vector<double>& storage) const {
  const Stage& stage = stages_[index];
  const double one = logarithmic_ ? 0 : 1;
  storage.assign(stage.extents[0] * stage.strides[0] + 4 * run, none());
  double* table = storage.data() + run;
  place(slice ? slice : &one, table + stage.origin, stage.incoming.data(), stage.strides.data(),
        Index(stage.incoming.size()));
  Index filled = 1;
  for (std::size_t axis = 0; axis < stage.incoming.size(); ++axis) {
    filled += (stage.incoming[axis] - 1) * stage.strides[axis];
  }
  for (const auto& [shift, coefficients] : stage.factors) {
    convolve(table + stage.origin, filled, shift, coefficients, logarithmic_);
    filled += shift * Index(coefficients.size() - 1);
  }
  return table;
}

std::vector<double> count_conditionally(const Lattice& lattice, const std::vector<Index>& values) {
  const CountTables tables(lattice);
  const int last = int(values.size());
  std::vector<double> storage[2];
  const double* slice = nullptr;
  for (int stage = 0; stage < last; ++stage) {
    slice =
        tables.build(stage, slice, storage[stage % 2]) + values[stage] * tables.slice_size(stage);
  }
  const double* table = tables.build(last, slice, storage[last % 2]);
  std::vector<double> logs(table, table + tables.extent(last) * tables.slice_size(last));
  for (double& entry : logs) {
    entry = entry <= tables.none() ? -INFINITY : tables.logarithmic() ? entry : std::log(entry);
  }
  return logs;
}

}  // namespace shtarkov

#include "methods/infer/inversion.hpp"

#include <algorithm>
#include <numeric>

#include "linalg/vectors.hpp"
#include "simd/complex.hpp"
#include "simd/math.hpp"

namespace shtarkov {
namespace {

using P = Pack<double>;

constexpr double least_term = 1e-18;  // of a binomial law, relative to its largest
constexpr Index most_tasks = 64;      // the sum is split alike on any number of threads
constexpr Index together = 4;         // terms of a convolution that are summed in registers

SHTARKOV_INLINE Complex unit(P angle) {
  const auto [sine, cosine] = sincos(angle);
  return {cosine, sine};
}

Index whole_packs(Index count) { return (count + lanes<P> - 1) / lanes<P>; }

// 2 pi m / period, for the m of least size that is equivalent.
double frequency(Index m, Index period) {
  return 2 * std::numbers::pi * double(2 * m > period ? m - period : m) / double(period);
}

struct Range {
  Index low, high;  // inclusive
  Index size() const { return high - low + 1; }
};

struct Cell {
  Index index;
  Range ones;    // the numbers of ones that matter
  Vector terms;  // their probabilities
  Range total;   // of the class's cells up to this one, as far as a path can follow

  Cell(const Inversion& inversion, Index g) : index(g) {
    const double n = inversion.counts[g], odds = std::exp(inversion.log_odds[g]);
    const Index mode = Index(std::min(n, std::floor((n + 1) * expit(inversion.log_odds[g]))));
    ones = {mode, mode};
    terms = {1};
    for (; ones.low > 0 && terms.back() > least_term; --ones.low) {
      terms.push_back(terms.back() * double(ones.low) / ((n - double(ones.low) + 1) * odds));
    }
    std::ranges::reverse(terms);
    for (; double(ones.high) < n && terms.back() > least_term; ++ones.high) {
      terms.push_back(terms.back() * (n - double(ones.high)) * odds / double(ones.high + 1));
    }
    const double sum = std::accumulate(terms.begin(), terms.end(), 0.0);
    for (double& term : terms) term /= sum;
  }
};

// What all frequencies share.
struct Tables {
  const Inversion& inversion;
  Index cells, dimension, last_frequencies;
  std::vector<std::vector<Cell>> classes;
  std::vector<Index> paths;  // places in the classes' polynomials, laid end to end
  Index polynomials_size = 0, longest = 0;
  Vector variances, observed;
  std::vector<Complex>
      last_phases;  // for each pack of the last statistic's frequencies, of each cell

  explicit Tables(const Inversion& given)
      : inversion(given),
        cells(given.class_ends.back()),
        dimension(std::ssize(given.periods)),
        last_frequencies(given.periods.back() / 2 + 1),
        observed(dimension) {
    for (Index g = 0; g < cells; ++g) {
      variances.push_back(given.counts[g] * expit(given.log_odds[g]) * expit(-given.log_odds[g]));
      for (Index j = 0; j < dimension; ++j) observed[j] += given.ones[g] * step(g, j);
    }
    for (Index pack = 0; pack < whole_packs(last_frequencies); ++pack) {
      const P angles = count_from(double(pack * lanes<P>)) *
                       (2 * std::numbers::pi / double(given.periods.back()));
      for (Index g = 0; g < cells; ++g)
        last_phases.push_back(unit(angles * step(g, dimension - 1)));
    }
    std::vector<Index> starts;
    for (Index c = 0; c < std::ssize(given.class_ends); ++c) {
      add_class(c);
      starts.push_back(polynomials_size);
      polynomials_size += std::max<Index>(classes[c].back().total.size(), 0);
    }
    for (Index p = 0; p < given.path_count; ++p)
      add_path(given.paths + p * std::ssize(classes), starts);
  }

  double step(Index g, Index j) const { return double(inversion.steps[g * dimension + j]); }

 private:
  void add_class(Index c) {
    const Index count = std::ssize(inversion.class_ends);
    std::vector<Cell>& members = classes.emplace_back();
    for (Index g = c ? inversion.class_ends[c - 1] : 0; g < inversion.class_ends[c]; ++g)
      members.emplace_back(inversion, g);
    // The first cell costs nothing, and the last is needed for few totals: the widest go there.
    std::ranges::stable_sort(members, {}, [](const Cell& cell) { return cell.ones.size(); });
    std::rotate(members.begin(), members.end() - 1, members.end());
    for (double& term : members[0].terms) term *= inversion.class_scales[c];

    Range wanted{inversion.paths[c], inversion.paths[c]}, reached{0, 0};
    for (Index p = 1; p < inversion.path_count; ++p) {
      const Index total = inversion.paths[p * count + c];
      wanted = {std::min(wanted.low, total), std::max(wanted.high, total)};
    }
    for (const Cell& cell : members) wanted.low -= cell.ones.high, wanted.high -= cell.ones.low;
    for (Cell& cell : members) {
      wanted.low += cell.ones.high, wanted.high += cell.ones.low;
      reached = cell.total = {std::max(reached.low + cell.ones.low, wanted.low),
                              std::min(reached.high + cell.ones.high, wanted.high)};
      longest = std::max({longest, cell.total.size(), cell.ones.size()});
    }
  }

  void add_path(const std::int64_t* totals, const std::vector<Index>& starts) {
    for (std::size_t c = 0; c < classes.size(); ++c) {
      const Range& range = classes[c].back().total;
      if (totals[c] < range.low || totals[c] > range.high) return;
    }
    for (std::size_t c = 0; c < classes.size(); ++c)
      paths.push_back(starts[c] + totals[c] - classes[c].back().total.low);
  }
};

// Sums G over some of the frequencies. Those that pass the bound wait until they fill the lanes.
class Summation {
 public:
  explicit Summation(const Tables& tables)
      : spectrum(2 * tables.last_frequencies),
        t_(tables),
        waiting_(t_.dimension),
        angles_(whole_packs(t_.cells) * lanes<P>),
        re_(angles_.size()),
        im_(angles_.size()),
        terms_(t_.longest),
        before_(t_.longest + 2 * together),
        after_(before_.size()),
        polynomials_(t_.polynomials_size) {}

  Vector spectrum;

  // All frequencies of the last statistic, at the given one of the others.
  void add_line(Index line) {
    Vector w(t_.dimension);
    for (Index j = 0; j + 1 < t_.dimension; line /= t_.inversion.periods[j++]) {
      w[j] = frequency(line % t_.inversion.periods[j], t_.inversion.periods[j]);
    }
    weigh_cells(w);
    for (Index pack = 0; pack < whole_packs(t_.last_frequencies); ++pack) {
      const auto matters = depth_of(pack) < t_.inversion.depth;
      for (int lane = 0; any(matters) && lane < lanes<P>; ++lane) {
        const Index m = pack * lanes<P> + lane;
        if (!matters[lane] || m >= t_.last_frequencies) continue;
        w.back() = frequency(m, t_.inversion.periods.back());
        for (Index j = 0; j < t_.dimension; ++j) waiting_[j][filled_] = w[j];
        places_[filled_++] = m;
        if (filled_ == lanes<P>) flush();
      }
    }
  }

  void flush() {
    if (filled_ == 0) return;
    throw_if_stopped();
    Complex* polynomial = polynomials_.data();
    for (const std::vector<Cell>& members : t_.classes)
      polynomial = multiply_out(members, polynomial);
    Complex total;
    const std::size_t classes = t_.classes.size();
    for (std::size_t first = 0; first < t_.paths.size(); first += classes) {
      Complex product = polynomials_[t_.paths[first]];
      for (std::size_t c = 1; c < classes; ++c)
        product = product * polynomials_[t_.paths[first + c]];
      total = total + product;
    }
    P angle{};
    for (Index j = 0; j < t_.dimension; ++j) angle -= waiting_[j] * t_.observed[j];
    total = total * unit(angle);
    for (int lane = 0; lane < filled_; ++lane) {
      spectrum[2 * places_[lane]] += total.re[lane];
      spectrum[2 * places_[lane] + 1] += total.im[lane];
    }
    filled_ = 0;
  }

 private:
  // re_ + i im_ = variance * exp(i w.step) for each cell
  void weigh_cells(const Vector& w) {
    for (Index g = 0; g < t_.cells; ++g) {
      angles_[g] = 0;
      for (Index j = 0; j + 1 < t_.dimension; ++j) angles_[g] += w[j] * t_.step(g, j);
    }
    for (Index g = 0; g < t_.cells; g += lanes<P>) {
      const Complex phase = unit(load<P>(&angles_[g]));
      store(&re_[g], phase.re), store(&im_[g], phase.im);
    }
    for (Index g = 0; g < t_.cells; ++g) re_[g] *= t_.variances[g], im_[g] *= t_.variances[g];
  }

  // A label's characteristic function is at most exp(-u - u^2), with u = variance (1 - cos angle).
  // Fixing a class's total adds one unknown angle to all of its cells. This is the exponent at the
  // worst such angle, with the sum of the squares bounded by Cauchy and Schwarz.
  P depth_of(Index pack) const {
    const Complex* phases = &t_.last_phases[pack * t_.cells];
    P depth{};
    Index g = 0;
    for (Index end : t_.inversion.class_ends) {
      Complex resultant;
      double variance = 0, count = 0;
      for (; g < end; ++g) {
        resultant = resultant + Complex{broadcast<P>(re_[g]), broadcast<P>(im_[g])} * phases[g];
        variance += t_.variances[g], count += t_.inversion.counts[g];
      }
      const P sum = variance - sqrt(resultant.re * resultant.re + resultant.im * resultant.im);
      depth += sum * (1 + sum / count);
    }
    return depth;
  }

  // Writes the wanted coefficients of prod_g sum_k P(k) exp(i k w.step_g) x^k, and returns their
  // end.
  Complex* multiply_out(const std::vector<Cell>& members, Complex* to) {
    // Each has a margin of zeros, so that the terms summed together share one range.
    Complex *before = before_.data() + together, *after = after_.data() + together;
    Range known{0, 0};
    before[0] = {broadcast<P>(1), P{}};
    P first_angle{};  // of the lowest terms, which multiplies the whole
    for (const Cell& cell : members) {
      P angle{};
      for (Index j = 0; j < t_.dimension; ++j) angle += waiting_[j] * t_.step(cell.index, j);
      first_angle += angle * double(cell.ones.low);
      const Complex turn = unit(angle);
      Complex power{broadcast<P>(1), P{}};
      for (Index k = 0; k < cell.ones.size(); ++k, power = power * turn)
        terms_[k] = cell.terms[k] * power;
      std::fill_n(before + std::max<Index>(known.size(), 0), together, Complex{});
      for (Index i = 0; i < cell.total.size(); i += together) {
        const Index top = cell.total.low + i - cell.ones.low - known.low;  // of `before`, for k = 0
        const Index last = std::min(cell.ones.size(), top + together);
        Complex sums[together];
        for (Index k = std::max<Index>(top - known.size() + 1, 0); k < last; ++k) {
#pragma GCC unroll 4
          for (Index a = 0; a < together; ++a)
            sums[a] = sums[a].plus(terms_[k], before[top - k + a]);
        }
#pragma GCC unroll 4
        for (Index a = 0; a < together; ++a) after[i + a] = sums[a];
      }
      std::swap(before, after);
      known = cell.total;
    }
    const Complex phase = unit(first_angle);
    for (Index i = 0; i < known.size(); ++i) *to++ = before[i] * phase;
    return to;
  }

  const Tables& t_;
  std::vector<P> waiting_;  // each statistic's frequency
  Index places_[lanes<P>] = {};
  int filled_ = 0;
  Vector angles_, re_, im_;
  std::vector<Complex> terms_, before_, after_, polynomials_;
};

}  // namespace

std::vector<double> conditional_spectrum(const Inversion& inversion, int threads) {
  const Tables tables(inversion);
  Index lines = 1;
  for (Index j = 0; j + 1 < tables.dimension; ++j) lines *= inversion.periods[j];
  // Each task takes every so many lines, since those that matter lie together.
  const Index tasks = std::clamp<Index>(lines / (2 * lanes<P>), 1, most_tasks);
  std::vector<Vector> parts(tasks);
  parallel_for(tasks, threads, [&](Index task) {
    Summation summation(tables);
    for (Index line = task; line < lines; line += tasks) {
      throw_if_stopped();
      summation.add_line(line);
    }
    summation.flush();
    parts[task] = std::move(summation.spectrum);
  });
  Vector spectrum(parts[0].size());
  for (const Vector& part : parts)
    spectrum = plus_multiple(std::move(spectrum), 1 / double(lines), part);
  return spectrum;
}

}  // namespace shtarkov

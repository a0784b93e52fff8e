#include "methods/choice/penalty_search.hpp"

#include <algorithm>

#include "data/reduce.hpp"
#include "methods/choice/jeffreys.hpp"
#include "methods/fit/fit.hpp"

namespace shtarkov {
namespace {

// The path starts where the complexity is within this of that of the intercept alone.
constexpr double negligible_nats = 0.01;
// It ends where the rows outweigh the penalty in every direction, and a step gains less than this.
// On separable labels the code length is flat from there on, while the weights keep growing.
constexpr double least_gain = 0.1;
constexpr double outweighed_metric = 0.01;
constexpr double fit_nats = 1e-4;
constexpr double log_step = 1;

// Penalties that fall by a constant factor, with the fit at each.
class Path {
 public:
  Path(const BasisView& basis, const Rows<double>& rows, const double* labels)
      : basis_(basis), intercept_(std::isinf(basis.scales[0])), metric_(basis.rank) {
    if (basis.rank > intercept_) {
      // There `bound` is at most negligible_nats.
      top_ = 2 * std::log(basis.scales[intercept_]) +
             std::log((basis.rank - intercept_) / (16 * negligible_nats));
    }
    const std::vector<double> zeros(basis.rank), ones(basis.rank, 1);
    const Dataset data{rows, false, zeros.data(), ones.data(), rows.largest_norm(), labels};
    std::vector<double> w = zeros;
    for (int node = 0;; ++node) {
      Solution solution = fit(data, {metric(node), basis.rank, false}, Objective::loss, w.data(),
                              fit_nats / double(basis.size), 0);
      if (!solution.converged && node > 0) break;
      w = std::move(solution.w);
      double penalty = 0;  // the slope of the fit in log epsilon
      for (int j = 0; j < basis.rank; ++j) penalty += metric_[j] * w[j] * w[j] / 2;
      fits.push_back(solution.objective);
      bounds.push_back(bound());
      if (penalty < least_gain && metric_.back() < outweighed_metric) break;
    }
  }

  std::vector<double> fits, bounds;

  bool intercept() const { return intercept_; }
  double log_epsilon(double node) const { return top_ - node * log_step; }

  const double* metric(int node) {
    for (int j = intercept_; j < basis_.rank; ++j) {
      const double log_ratio = log_epsilon(node) - 2 * std::log(basis_.scales[j]);
      metric_[j] = 2 * std::exp(std::clamp(log_ratio, -60.0, 60.0));
    }
    return metric_.data();
  }

 private:
  // (1/2) log det(I + X'X / (8 epsilon)). As the penalty falls, it rises faster than log S.
  double bound() const {
    double total = 0;
    for (int j = intercept_; j < basis_.rank; ++j) total += std::log1p(0.25 / metric_[j]) / 2;
    return total;
  }

  const BasisView& basis_;
  int intercept_;
  double top_ = 0;
  std::vector<double> metric_;
};

// The draws for the columns, turned to the axes of the basis. They do not depend on the signs or
// the order that the decomposition happened to give those axes.
std::vector<double> project(const BasisView& basis, Draws draws) {
  std::vector<double> projected(Index(basis.rank) * draws.count);
  for (int k = 0; k < basis.rank; ++k) {
    double* axis = &projected[Index(k) * draws.count];
    if (std::isinf(basis.scales[k])) {
      std::copy_n(draws.values, draws.count, axis);
      continue;
    }
    for (Index j = 0; j < basis.columns; ++j) {
      const double cosine = basis.directions[j * basis.rank + k] * basis.scales[k];
      const double* column = draws.values + (1 + j) * draws.count;
      for (int i = 0; i < draws.count; ++i) axis[i] += cosine * column[i];
    }
  }
  return projected;
}

// fit + log J at the nodes from `start` on, as far as a shorter code is possible.
std::vector<double> walk(Path& path, int start, JeffreysIntegral& jeffreys, int draw_count) {
  std::vector<double> scores;
  double complexity = 0, share_of_bound = 1;
  bool sampling = true;
  for (int node = start; node < std::ssize(path.fits); ++node) {
    if (node == start) {
      complexity = jeffreys.estimate(path.metric(node)).log_integral;
    } else {
      const double bound_rise = path.bounds[node] - path.bounds[node - 1];
      double rise = 0;
      if (sampling) {
        const auto [log_integral, effective_draws] = jeffreys.estimate(path.metric(node));
        rise = std::max(log_integral - complexity, 0.0);
        sampling = effective_draws >= std::sqrt(draw_count);
      }
      // Once a few draws carry all the weight the estimate falls short, without limit, and would
      // lure the search to tiny penalties. From there log J keeps pace with the bound.
      if (sampling) share_of_bound = std::min(rise / bound_rise, 1.0);
      complexity += std::max(rise, share_of_bound * bound_rise);
    }
    scores.push_back(path.fits[node] + complexity);
    if (path.fits.back() + complexity > std::ranges::min(scores)) break;
  }
  return scores;
}

}  // namespace

PenaltyChoice choose_penalty(const BasisView& basis, const double* labels, Draws draws) {
  const Rows<double> rows{basis.rows, basis.size, basis.rank};
  Path path(basis, rows, labels);
  const std::vector<double> projected = project(basis, draws);
  JeffreysIntegral jeffreys(rows, path.intercept(), projected.data(), draws.count);

  // The code is shortest at a smaller penalty than fit + bound is.
  std::vector<double> bounded(path.fits.size());
  std::ranges::transform(path.fits, path.bounds, bounded.begin(), std::plus());
  const int start = std::max(int(std::ranges::min_element(bounded) - bounded.begin()) - 1, 0);
  const std::vector<double> scores = walk(path, start, jeffreys, draws.count);

  const auto best = std::ranges::min_element(scores);
  const int node = start + int(best - scores.begin());
  if (best == scores.begin() || best + 1 == scores.end())
    return {path.log_epsilon(node), *best, path.fits.back()};
  // The vertex of the parabola through three nodes.
  const double slope = (best[1] - best[-1]) / 2;
  const double offset = -slope / ((best[1] - best[0]) + (best[-1] - best[0]));
  return {path.log_epsilon(node + offset), *best + slope * offset / 2, path.fits.back()};
}

std::vector<double> score_subsets(const Subsets& subsets, const double* labels, Draws draws,
                                  Index first, Index count, int threads) {
  std::vector<double> results(3 * count);
  parallel_for(count, threads, [&](Index i) {
    const std::int32_t* members = subsets.members + (first + i) * subsets.width;
    const Index columns = std::find(members, members + subsets.width, -1) - members;
    std::vector<double> X(subsets.size * columns);
    for (Index t = 0; t < subsets.size; ++t) {
      const double* row = subsets.X + t * subsets.columns;
      for (Index j = 0; j < columns; ++j) X[t * columns + j] = row[members[j]];
    }
    std::vector<double> own(draws.values, draws.values + draws.count);
    for (Index j = 0; j < columns; ++j) {
      const double* column = draws.values + Index(1 + members[j]) * draws.count;
      own.insert(own.end(), column, column + draws.count);
    }
    const Reduction reduced = reduce({X.data(), subsets.size, int(columns)}, true, 0);
    const BasisView basis{reduced.rows.data(),
                          reduced.scales.data(),
                          reduced.directions.data(),
                          subsets.size,
                          columns,
                          reduced.rank};
    const PenaltyChoice choice = choose_penalty(basis, labels, {own.data(), draws.count});
    results[3 * i] = choice.log_epsilon;
    results[3 * i + 1] = choice.score;
    results[3 * i + 2] = choice.least_fit;
  });
  return results;
}

}  // namespace shtarkov

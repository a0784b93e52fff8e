#include "methods/theory/mean_sum_shell.hpp"

#include <span>

#include "methods/theory/mean_information.hpp"
#include "methods/theory/mean_sum_determinant.hpp"
#include "methods/theory/mean_sum_grid.hpp"
#include "parallel/parallel.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr double pi = std::numbers::pi;

// A pack of rows with the label 1, whose score is residual * x. The label 0 mirrors them.
struct Scores {
  V along, variance;  // as in AlongNodes
  V residual;         // 1 - p
  V weight;           // tilted probability
  V curvature;        // weight * p (1 - p)
};

struct TiltedScores {
  std::vector<Scores> packs;
  double log_mass;               // log E exp(tilt * score along w)
  double along = 0, across = 0;  // the eigenvalues of B at z = 0

  TiltedScores(const std::vector<AlongNodes>& rule, double tilt) {
    packs.reserve(2 * rule.size());
    V excess{};
    for (const AlongNodes& nodes : rule) {
      const V likely = 1 / (1 + nodes.odds), unlikely = nodes.odds * likely;
      for (const bool agrees : {true, false}) {
        const V s = agrees ? nodes.along : -nodes.along, residual = agrees ? unlikely : likely;
        const V weight = 2 * nodes.weight * (agrees ? likely : unlikely);
        const V gain = weight * exp_minus_one(tilt * residual * s);
        excess += gain;
        packs.push_back({s, nodes.variance, residual, weight + gain, likely * unlikely});
      }
    }
    log_mass = std::log1p(sum(excess));
    V along_sum{}, across_sum{};
    for (Scores& scores : packs) {
      scores.weight *= 1 / (1 + sum(excess));
      scores.curvature *= scores.weight;
      along_sum += scores.curvature * scores.along * scores.along;
      across_sum += scores.curvature * scores.variance;
    }
    along = sum(along_sum);
    across = sum(across_sum);
  }
};

// log of: the area of the shell, (2 pi)^-d, the penalty, and what the tilt takes out of f^T.
double log_prefactor(const MeanSum& problem, const ShellPlan& plan, const TiltedScores& scores) {
  const int d = problem.law.dimension;
  return log_sphere_area(d) + (d - 1) * std::log(plan.norm) - d * std::log(2 * pi) -
         problem.epsilon * plan.norm * (plan.norm + 2 * plan.tilt) +
         problem.horizon * scores.log_mass;
}

// window * exp(i a score) - 1 for a pack of a, and each node in s in turn.
std::vector<Complex> phasors_at(V a, const TiltedScores& scores, const Taper& taper) {
  std::vector<Complex> phasors;
  phasors.reserve(scores.packs.size() * lanes<V>);
  for (const Scores& pack : scores.packs) {
    const V sizes = pack.residual * pack.along;
    for (int lane = 0; lane < lanes<V>; ++lane) {
      const V phase = a * sizes[lane];
      if (all(abs(phase) >= taper.end)) {
        phasors.push_back({broadcast<V>(-1)});
        continue;
      }
      const V loss = taper.loss(abs(phase));
      const auto [sin, cos] = sincos(0.5 * phase);
      const V kept = 2 * sin * (1 - loss);
      phasors.push_back({-kept * sin - loss, kept * cos});
    }
  }
  return phasors;
}

// The means across w at each b. Each multiplies exp(i a score) in a member of RowMeans.
class AcrossFactors {
 public:
  AcrossFactors(const FeatureLaw& law, const TiltedScores& scores, const ShellGrid& grid,
                double unit)
      : packs_per_node_(scores.packs.size()) {
    packs_.reserve(packs_per_node_ * grid.across.size());
    excess_at_zero_.reserve(grid.across.size());
    for (const RadialNode& node : grid.across) append(law, scores, grid.taper, node.radius, unit);
  }

  RowMeans average(std::size_t node, const std::vector<Complex>& phasors) const {
    RowMeans means;
    const Complex* excess = phasors.data();
    for (const Factors& pack : std::span(packs_).subspan(node * packs_per_node_, packs_per_node_)) {
      for (int lane = 0; lane < lanes<V>; ++lane, ++excess) {
        const Complex phasor{excess->re + 1, excess->im};
        means.excess = means.excess + pack.excess[lane] * *excess;
        means.along = means.along + pack.along[lane] * phasor;
        means.mixed = means.mixed + pack.mixed[lane] * phasor;
        means.in_plane = means.in_plane + pack.in_plane[lane] * phasor;
        means.out_of_plane = means.out_of_plane + pack.out_of_plane[lane] * phasor;
      }
    }
    means.excess.re += excess_at_zero_[node];
    return means;
  }

 private:
  void append(const FeatureLaw& law, const TiltedScores& scores, const Taper& taper, double b,
              double unit) {
    V excess_at_zero{};
    for (const Scores& pack : scores.packs) {
      const V frequency = b * pack.residual;
      V y = 0.5 * frequency * frequency * pack.variance, loss{};
      if (!law.gaussian() && any(y > 1)) {
        // The Bessel function's own argument, less the stretch before it starts to oscillate.
        const V phase = sqrt(2 * (law.ambient - 1) * y) - 2 * std::sqrt(law.ambient);
        loss = taper.loss(phase);
        y = select(phase < taper.end, y, V{});
      }
      const auto [excess, slope, bend] = across_means(law, y);
      const V kept = 1 - loss, curvature = pack.curvature * kept * (1 / unit);
      excess_at_zero += pack.weight * (excess * kept - loss);
      packs_.push_back(
          {pack.weight * (excess + 1) * kept, curvature * pack.along * pack.along * (excess + 1),
           curvature * pack.along * frequency * pack.variance * slope,
           curvature * pack.variance * (slope - 2 * bend), curvature * pack.variance * slope});
    }
    excess_at_zero_.push_back(sum(excess_at_zero));
  }

  struct Factors {
    V excess, along, mixed, in_plane, out_of_plane;
  };
  std::size_t packs_per_node_;
  std::vector<Factors> packs_;
  std::vector<double> excess_at_zero_;  // f - 1 at a = 0
};

// Separable labelings have about d scores, of residual m and margin u = log(1 / m), which add up to
// 2 eps r. They give the sum over a a second peak at this b, which can lie beyond a deep valley.
double separable_peak(const MeanSum& problem, double norm) {
  const double ratio = (problem.law.dimension + 2) / (2 * problem.epsilon * norm * norm);
  return ratio * (2 + std::log1p(ratio)) / problem.law.spread();
}

struct GridSums {
  double total, magnitude;
  double along_edge, across_edge;  // the size of the outermost terms
};

// `noise` is the relative error of a sum over a.
GridSums sum_over(const ShellGrid& grid, const MeanSum& problem, const ShellPlan& plan,
                  double log_unit, double noise) {
  const TiltedScores scores(grid.rows, plan.tilt);
  const double unit = problem.law.dimension > 1 ? scores.across : scores.along;
  const MeanDeterminant determinant(problem, unit);
  const double log_scale =
      log_prefactor(problem, plan, scores) + determinant.log_scale() - log_unit;
  const AcrossFactors factors(problem.law, scores, grid, unit);

  std::vector<V> rings(grid.across.size()), magnitudes(grid.across.size());
  V edge{};
  for (const auto& [a, weight] : grid.along) {
    throw_if_stopped();
    const std::vector<Complex> phasors = phasors_at(a, scores, grid.taper);
    const V phase = -2 * problem.epsilon * plan.norm * a;
    for (std::size_t k = 0; k < grid.across.size(); ++k) {
      const V log_weight = broadcast<V>(log_scale + grid.across[k].log_weight);
      const V terms = weight * determinant(factors.average(k, phasors), log_weight, phase);
      rings[k] += terms;
      magnitudes[k] += abs(terms);
      edge += select(a >= grid.along_edge, abs(terms), V{});
    }
  }

  GridSums sums{0, 0, sum(edge), 0};
  const double last_peak = separable_peak(problem, plan.norm);
  for (std::size_t k = 0; k < grid.across.size(); ++k) {
    const double ring = sum(rings[k]), magnitude = sum(magnitudes[k]);
    sums.total += ring;
    sums.magnitude += magnitude;
    // Past the last peak the terms may never shrink, but their sum over a is only its own error.
    const double signal = std::max(std::abs(ring) - noise * magnitude, 0.0);
    const bool cancels = grid.across[k].radius > 2 * last_peak;
    sums.across_edge = 0.5 * sums.across_edge + (cancels ? signal : magnitude);
  }
  return sums;
}

}  // namespace

ShellPlan plan_shell(const MeanSum& problem, double norm) {
  const auto& [law, horizon, epsilon] = problem;
  const std::vector<AlongNodes> rule = along_rule(law, norm, {8, 8, 24});
  const double target = 2 * epsilon * norm;
  // Any tilt is exact. This one is the Gaussian saddle point, held back where the tails are not.
  const double largest_score = 1 / (5 * norm + 4 / law.spread());
  const double saddle = target / (horizon * TiltedScores(rule, 0).along);
  const double tilt = std::log1p(saddle * largest_score) / largest_score;
  const TiltedScores scores(rule, tilt);

  // The rows that the determinant picks lie near the boundary, and add to the variance.
  const int rest = law.dimension - 1;
  const double along_entry = horizon * scores.along + 2 * epsilon;
  const double across_entry = horizon * scores.across + 2 * epsilon;
  V mean{}, along{}, across{}, fourth{};
  for (const Scores& pack : scores.packs) {
    const V size = pack.residual * pack.along;
    const V variance = pack.residual * pack.residual * pack.variance;
    const V weight = pack.weight + pack.curvature * (pack.along * pack.along / along_entry +
                                                     pack.variance * (rest / across_entry));
    mean += pack.weight * size;
    along += weight * size * size;
    across += weight * variance;
    fourth += weight * variance * variance;
  }
  ShellPlan plan{.norm = norm,
                 .tilt = tilt,
                 .along_spread = std::sqrt(horizon * sum(along)),
                 .across_spread = std::sqrt(horizon * sum(across)),
                 .kurtosis = 3 * sum(fourth) / sum(across) / (horizon * sum(across)),
                 .offset = std::abs(target - horizon * sum(mean)),
                 .log_guess = 0};
  plan.log_guess = log_prefactor(problem, plan, scores) + law.dimension * std::log(2 * pi) / 2 +
                   std::log(along_entry) - std::log(plan.along_spread) +
                   rest * (std::log(across_entry) - std::log(plan.across_spread));
  return plan;
}

Shell integrate_shell(const MeanSum& problem, const ShellPlan& plan, const GaussRules& gauss,
                      const ShellTarget& target, Widening widening) {
  // A small shell needs few digits, as far as the guess of its size can be trusted.
  const double guess_error = 1 + 4 * plan.kurtosis * problem.law.dimension;
  const double digits = target.depth + plan.log_guess - target.log_unit + guess_error;
  const double depth = std::clamp(digits, 0.4 * target.depth, target.depth);
  const double negligible = negligible_at(target.depth);
  double work = 0;
  for (double growth = 1.4;; growth = std::min(growth * std::sqrt(growth), 4.0)) {
    const ShellGrid grid(problem, plan, gauss, depth, widening);
    work += grid.work();
    if (!(work < target.allowed_work)) return {NAN, NAN, work, widening};
    const GridSums sums = sum_over(grid, problem, plan, target.log_unit, std::exp(-0.55 * depth));
    // A edge that is not small beside the rest may hide a peak beyond it.
    const double limit =
        std::max(std::min(negligible, 1e-2 * sums.magnitude), 1e-14 * sums.magnitude);
    const bool widen_along = sums.along_edge > limit && !grid.along_is_whole;
    const bool widen_across = sums.across_edge > limit && !grid.across_is_whole;
    if (!widen_along && !widen_across) return {sums.total, sums.magnitude, work, widening};
    if (widen_along) widening.along *= growth;
    if (widen_across) widening.across *= growth;
  }
}

}  // namespace shtarkov

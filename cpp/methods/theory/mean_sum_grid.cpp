#include "methods/theory/mean_sum_grid.hpp"

#include <algorithm>

#include "methods/theory/mean_information.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr double pi = std::numbers::pi;

// The trapezoid rule in k, with a = step sinh(growth k) / growth, under a window that ends at
// `end`.
std::vector<ShellGrid::Along> along_nodes(const MeanSum& problem, const ShellPlan& plan,
                                          const Taper& taper, double depth, double reach,
                                          double end) {
  // The period of the rule must exceed the range of the sum of the scores.
  const double tail = 1.2 * depth / (plan.norm + plan.tilt + 4 / problem.law.spread());
  const double step =
      2 * pi / (plan.offset + 1.15 * std::sqrt(2 * depth) * plan.along_spread + tail);
  // The law of a score has a peak at its largest size, so f^T oscillates, the more so for small d.
  const double multiples = 2 + 5.0 / (problem.law.dimension * problem.law.dimension);
  const double growth = 2 * pi / (multiples * taper.end + 2 * problem.epsilon * plan.norm * end);
  const double count = std::asinh(reach * growth / step) / growth;
  std::vector<ShellGrid::Along> nodes(std::size_t(std::fmin(count, 1e6)) / lanes<V> + 1);
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    const V grown = sinh(growth * count_from(double(k * lanes<V>) + 0.5));
    const V a = grown * (step / growth), window = 1 - taper.loss(a * (taper.end / end));
    nodes[k] = {a, 2 * step * sqrt(1 + grown * grown) * window};
  }
  return nodes;
}

// The trapezoid rule in t, with b = unit sinh(growth softplus(t - exp(-t))) / growth. The nodes
// close in on zero double exponentially, as b^(rest-1) is not even, then lie evenly, then
// geometrically.
std::vector<RadialNode> across_nodes(const FeatureLaw& law, double spread, const Taper& taper,
                                     double depth, double reach) {
  const int rest = law.dimension - 1;
  const double step = 8 / depth, log_area = log_sphere_area(rest);
  const double unit = 2 * pi / (1.5 * std::sqrt(2 * depth) * spread * step);
  // The Bessel function oscillates longest in few dimensions, and the peak is sharpest in many.
  const double density = 0.8 + 7 / (law.ambient * law.ambient) + rest / 20.0;
  const double growth = 2 * pi / (density * taper.end * step);
  const double lowest = std::exp(-(depth + 2) / rest) * std::sqrt(rest) / (2 * spread);
  std::vector<RadialNode> nodes;
  for (double first = -4 / step;; first += lanes<V>) {
    const V t = count_from(first) * step, decay = exp(-t);
    const V grown = sinh(growth * softplus(t - decay)), b = grown * (unit / growth);
    const V width = unit * step * sqrt(1 + grown * grown) * expit(t - decay) * (1 + decay);
    const V log_weight = log_area + (rest - 1) * log(b) + log(width);
    for (int lane = 0; lane < lanes<V>; ++lane) {
      if (b[lane] > lowest) nodes.push_back({b[lane], log_weight[lane]});
      if (!(b[lane] < reach)) return nodes;
    }
  }
}

// The shortest Gauss rule that suits a nearly Gaussian integrand, or none. With x = (spread b)^2 /
// 2 the integrand is near exp(-x + kurtosis x^2 / 6), and node k gains a factor of that order times
// x.
std::vector<RadialNode> gauss_nodes(int rest, const ShellPlan& plan, const GaussRules& gauss,
                                    double depth) {
  double error = 1;
  for (std::size_t k = 0; k < gauss.size(); ++k) {
    const double gain = 0.15 * plan.kurtosis * (rest / 2.0 + double(k) + 1);
    if (gain > 1) break;
    error *= gain;
    if (error > std::exp(-depth)) continue;
    std::vector<RadialNode> nodes = gauss[k];
    for (RadialNode& node : nodes) {
      node = {node.radius / plan.across_spread,
              node.log_weight - rest * std::log(plan.across_spread)};
    }
    return nodes;
  }
  return {};
}

// The rule in s follows the fastest phases that the tapers let through.
AlongGrid row_grid(const FeatureLaw& law, const ShellPlan& plan, const Taper& taper, double depth,
                   double last_a, double last_b) {
  const double along_rate =
      0.5 * (last_a + plan.tilt) / std::hypot(plan.norm, saturation_norm(law));
  const double across_rate = 0.4 * last_b * law.spread();
  const double outer_rate =
      0.6 * along_rate + std::min(across_rate, law.gaussian() ? depth : taper.end);
  const double base = 0.42 * depth, central_rate = 1.5 * (along_rate + across_rate);
  return {base + central_rate, base + std::min(outer_rate, 0.6 * taper.end),
          depth + 7 + std::log1p(central_rate)};
}

}  // namespace

Taper::Taper(double depth)
    : end(2.8 * depth), binomials_(2 * std::size_t(0.31 * depth + 0.5), 1.0) {
  const double order = double(binomials_.size());
  for (std::size_t k = 1; k < binomials_.size(); ++k) {
    binomials_[k] = binomials_[k - 1] * (order - 1 + double(k)) / double(k);
  }
}

ShellGrid::ShellGrid(const MeanSum& problem, const ShellPlan& plan, const GaussRules& gauss,
                     double depth, Widening widening)
    : taper(std::max(depth, 16.0)) {
  const double deviations = std::sqrt(2 * depth) + 0.5;
  // The window ends past the Gaussian core, and past many turns of exp(-2i eps r a).
  const double end =
      taper.end * std::hypot(0.6 / plan.along_spread, 0.5 / (problem.epsilon * plan.norm));
  const double last_a = std::min(end, widening.along * deviations / plan.along_spread);
  along = along_nodes(problem, plan, taper, depth, last_a, end);
  along_is_whole = last_a == end;
  // Outside its Gaussian core the integrand has lobes, so the edge must be wider than a valley.
  along_edge = along.back().a[lanes<V> - 1] / std::min(widening.along, 2.5);

  const int rest = problem.law.dimension - 1;
  across = rest == 0 ? std::vector<RadialNode>{{0, 0}} : gauss_nodes(rest, plan, gauss, depth);
  across_is_whole = !across.empty();
  if (!across_is_whole) {
    const double last_b =
        widening.across * (deviations + 0.75 * std::sqrt(rest)) / plan.across_spread;
    across = across_nodes(problem.law, plan.across_spread, taper, depth, last_b);
  }
  const double last_b = across.empty() ? 0 : across.back().radius;
  rows =
      along_rule(problem.law, plan.norm, row_grid(problem.law, plan, taper, depth, last_a, last_b));
}

}  // namespace shtarkov

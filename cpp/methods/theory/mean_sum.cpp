#include "methods/theory/mean_sum.hpp"

#include <algorithm>
#include <complex>

#include "methods/theory/mean_sum_shell.hpp"
#include "parallel/parallel.hpp"

namespace shtarkov {
namespace {

constexpr double pi = std::numbers::pi;
constexpr double work_limit = 2e10, shell_work_limit = 5e8;  // 1e9 takes about half a second
constexpr Index node_limit = 1 << 14;
// The first depth passes -log(tolerance) by a margin, within bounds. It grows until the error is
// met.
constexpr double depth_margin = 6.5, least_first_depth = 16, most_first_depth = 32;
constexpr double depth_growth = 1.3, depth_limit = 70;
constexpr double check_depth = 0.85;  // of the depth, for the coarser grids that measure the error
constexpr double aliasing_share = 0.7;  // of the tolerance
// The work so far grows by these factors with a halved step, and with the next depth.
constexpr double halving_work = 2.8, deepening_work = 2.5;
constexpr int gauss_rule_count = 20;

// The integral over |w| by the trapezoid rule in t, with x = t - exp(-t) and
// log |w| = log_transition + x - compression softplus(x - onset). The nodes close in on zero double
// exponentially, then lie geometrically, and more densely where the penalty cuts the integrand off.
class RadialRule {
 public:
  // `log_unit` is the logarithm of a rough value of the integral, or NaN.
  RadialRule(const MeanSum& problem, const GaussRules& gauss, double depth, double log_unit,
             int threads)
      : problem_(problem), gauss_(gauss), depth_(depth), log_unit_(log_unit), threads_(threads) {
    const auto& [law, horizon, epsilon] = problem;
    const double drift_limit = law.spread() * std::sqrt(horizon / 8) / epsilon;
    const double penalty_limit = std::min(1 / std::sqrt(epsilon), drift_limit);
    log_transition_ = std::log(0.4 * std::min(2 / law.spread(), penalty_limit));
    onset_ = std::log(penalty_limit) - 1.8 - log_transition_;
    step_ = 4.8 / depth;
    compression_ = 1 - pi / (1.35 * depth + std::sqrt(depth * law.dimension)) / step_;
    const double last = std::sqrt(law.dimension + 3 * depth) * penalty_limit;
    for (double t = -std::log(depth + 6); nodes_.empty() || nodes_.back().plan.norm < last;
         t += step_) {
      nodes_.push_back(node_at(t));
    }
    integrate_support();
  }

  double log_value() const { return log_unit_ + std::log(value()); }
  double work() const { return double(work_); }
  Index size() const { return std::ssize(nodes_); }

  // The spectrum of the integrand at the highest frequencies that the nodes resolve. That is the
  // error of a rule with every other node, which no lucky phase can hide.
  double aliasing() const {
    double largest = 0;
    for (const double frequency : {0.9 * pi, 0.95 * pi, pi}) {
      const std::complex<double> turn = std::polar(1.0, frequency);
      std::complex<double> spectrum;
      for (const Node& node : nodes_) spectrum = spectrum * turn + node.shell.value;
      largest = std::max(largest, std::abs(spectrum));
    }
    return 2 * largest * step_ / value();
  }

  // The error that a change of depth cannot reveal: the ends of the grids, and rounding.
  double floor() const {
    double total = 0;
    for (const Node& node : nodes_) {
      total += 20 * negligible_at(depth_) + 1e-13 * node.shell.magnitude;
    }
    return total * step_ / value() + 50 * std::exp(-depth_) +
           1e-14 * (std::abs(log_unit_) + problem_.law.dimension * std::log(problem_.horizon));
  }

  void halve_step() {
    step_ /= 2;
    std::vector<Node> nodes(2 * size() - 1);
    for (Index k = 0; k < size(); ++k) nodes[2 * k] = nodes_[k];
    parallel_for(size() - 1, threads_, [&](Index k) {
      const Widening below = nodes_[k].shell.widening, above = nodes_[k + 1].shell.widening;
      Node& node = nodes[2 * k + 1] = node_at(nodes_[k].t + step_);
      node.shell =
          integrate(node, depth_,
                    {std::sqrt(below.along * above.along), std::sqrt(below.across * above.across)});
    });
    nodes_ = std::move(nodes);
  }

  // The relative change in every other shell's sum when its grids are laid for a lower depth.
  double sensitivity(double lower_depth) const {
    std::vector<double> changes((size() + 1) / 2);
    parallel_for(std::ssize(changes), threads_, [&](Index k) {
      const Node& node = nodes_[2 * k];
      changes[k] = integrate(node, lower_depth, node.shell.widening).value - node.shell.value;
    });
    double total = 0;
    for (const double change : changes) total += change;
    return std::abs(total) * 2 * step_ / value();
  }

 private:
  struct Node {
    double t;
    double log_slope;  // of |w| in t
    ShellPlan plan;
    Shell shell;  // per unit of t

    double log_guess() const { return plan.log_guess + log_slope; }
  };

  Node node_at(double t) const {
    const double decay = std::exp(-t), x = t - decay;
    const double log_norm = log_transition_ + x - compression_ * softplus(x - onset_);
    const double slope = (1 + decay) * (1 - compression_ * expit(x - onset_));
    return {t, log_norm + std::log(slope), plan_shell(problem_, std::exp(log_norm)), {}};
  }

  Shell integrate(const Node& node, double depth, Widening widening) const {
    const ShellTarget target{depth, log_unit_ - node.log_slope, shell_work_limit};
    if (work() >= work_limit) return {NAN, NAN, 0, widening};
    const Shell shell = integrate_shell(problem_, node.plan, gauss_, target, widening);
    const double cost = std::isnan(shell.value) ? work_limit : shell.work;
    work_ += std::int64_t(cost);
    return shell;
  }

  // Integrates the shells whose Laplace estimates matter, then outwards until they are negligible.
  void integrate_support() {
    const double top = std::ranges::max(nodes_, {}, &Node::log_guess).log_guess();
    if (std::isnan(log_unit_)) log_unit_ = top;
    const auto matters = [&](const Node& node) { return node.log_guess() >= top - 0.6 * depth_; };
    Index first = std::ranges::find_if(nodes_, matters) - nodes_.begin();
    Index last = nodes_.rend() - std::find_if(nodes_.rbegin(), nodes_.rend(), matters) - 1;
    if (first > last) return nodes_.clear();
    const auto fill = [&](Index k) { nodes_[k].shell = integrate(nodes_[k], depth_, {}); };
    parallel_for(last - first + 1, threads_, [&](Index k) { fill(last - k); });
    while (first > 0 && nodes_[first].shell.magnitude > negligible_at(depth_)) fill(--first);
    while (last + 1 < size() && nodes_[last].shell.magnitude > negligible_at(depth_)) fill(++last);
    nodes_ = {nodes_.begin() + first, nodes_.begin() + last + 1};
  }

  double value() const {
    double total = 0;
    for (const Node& node : nodes_) total += node.shell.value;
    return total * step_;
  }

  const MeanSum& problem_;
  const GaussRules& gauss_;
  double depth_, log_unit_;
  int threads_;
  double log_transition_, onset_, compression_, step_;
  std::vector<Node> nodes_;
  mutable std::atomic<std::int64_t> work_ = 0;
};

}  // namespace

LogMean log_mean_sum(const MeanSum& problem, double tolerance, int threads) {
  const GaussRules gauss = radial_gauss_rules(problem.law.dimension - 1,
                                              problem.law.dimension > 1 ? gauss_rule_count : 0);
  LogMean best{NAN, HUGE_VAL};
  double depth =
             std::clamp(depth_margin - std::log(tolerance), least_first_depth, most_first_depth),
         work = 0;
  for (; depth < depth_limit; depth *= depth_growth) {
    RadialRule rule(problem, gauss, depth, best.value, threads);
    while (rule.aliasing() > std::max(aliasing_share * tolerance, rule.floor()) &&
           work + halving_work * rule.work() < work_limit && rule.size() < node_limit) {
      rule.halve_step();
    }
    const double error = rule.aliasing() + 2 * rule.sensitivity(check_depth * depth) + rule.floor();
    if (!(error >= 0 && std::isfinite(rule.log_value()) && rule.work() < work_limit)) break;
    if (error < best.error) best = {rule.log_value(), error};
    work += rule.work();
    if (error <= tolerance || work + deepening_work * rule.work() > work_limit) break;
  }
  return best;
}

}  // namespace shtarkov

#include "methods/choice/criterion.hpp"

#include <Eigen/Eigenvalues>
#include <deque>

#include "simd/math.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr int width = lanes<V>;

// The prior expects log odds with a standard deviation near e^(1/2), give or take a factor of 2.5.
constexpr double prior_centre = 1;
// Fits are made at whole t from here, in both directions, and interpolated at eighths between.
constexpr double first_node = 0;
constexpr int subdivisions = 8;
// Penalties whose code is longer than the best by this many nats add too little to the mixture.
// At a loose tolerance, fewer nats will do.
constexpr double negligible_nats = 7;
// How far ahead to look for signal in a direction along which the rows hardly vary.
constexpr double furthest_node = 60;
constexpr Index turned_rows = 256;  // at a time, which stay in the cache

V penalty_cost(V t) { return 2 * softplus(t - prior_centre) - (t - prior_centre); }

struct Node {
  double t, fit, slope, length;
};

// Hermite's cubic, at a share u of the way from one node to the next.
template <class T>
T fit_between(const Node& a, const Node& b, T u) {
  const double rise = b.fit - a.fit;
  return a.fit + u * (rise + (1 - u) * ((1 - u) * (a.slope - rise) - u * (b.slope - rise)));
}

class Path {
 public:
  Path(Ridge& ridge, const Complexity& complexity, double tolerance)
      : ridge_(ridge), complexity_(complexity), tolerance_(tolerance) {
    nodes.push_back(visit(first_node));
    const Ridge::Weights first = ridge.weights();
    while (converged && (nodes.back().length < ceiling() || may_fall_again()) &&
           nodes.back().t < furthest_node) {
      nodes.push_back(visit(nodes.back().t + 1));
    }
    // Where a light penalty is too stiff to solve for, the path ends before it.
    if (!converged && nodes.size() > 2) nodes.pop_back(), converged = true;
    // A heavier penalty fits no better, and its complexity is at least zero.
    const auto may_matter = [&](const Node& node) {
      return node.fit + penalty_cost(broadcast<V>(node.t))[0] < ceiling();
    };
    if (may_matter(nodes.front())) ridge.restart(first);
    while (converged && may_matter(nodes.front())) nodes.push_front(visit(nodes.front().t - 1));
  }

  std::deque<Node> nodes;
  Ridge::Weights best_weights;
  double shortest = INFINITY;
  bool converged = true;

  double ceiling() const { return shortest + std::min(negligible_nats, -std::log(tolerance_)); }
  V overhead(V t) const { return complexity_.at(t) + penalty_cost(t); }

 private:
  Node visit(double t) {
    converged = ridge_.minimize(t, tolerance_);
    const double length = ridge_.objective() + overhead(broadcast<V>(t))[0];
    if (converged && length < shortest) shortest = length, best_weights = ridge_.weights();
    return {t, ridge_.objective(), -ridge_.penalty(), length};
  }

  bool may_fall_again() const {
    for (double t = nodes.back().t + 2; t < furthest_node; t += 2) {
      const double room = ceiling() - overhead(broadcast<V>(t))[0];
      if (room < 0) return false;
      if (ridge_.forecast(t) < room) return true;
    }
    return false;
  }

  Ridge& ridge_;
  const Complexity& complexity_;
  double tolerance_;
};

}  // namespace

V Complexity::at(V log_variance) const {
  const V variance = exp(log_variance), scale = variance / sqrt(1 + impurity * variance);
  V total{};
  for (std::size_t i = 0; i < eigenvalues.size(); ++i) {
    total += multiplicities[i] * log1p(eigenvalues[i] * scale);
  }
  return total / 2;
}

PenaltyChoice choose_penalty(Ridge& ridge, const Complexity& complexity, double tolerance) {
  const Path path(ridge, complexity, tolerance);
  if (!path.converged) return {NAN, NAN, NAN, NAN, false};
  const std::deque<Node>& nodes = path.nodes;

  // The midpoint rule, over the intervals with an end that matters.
  std::vector<V> places, lengths;
  double least = path.shortest;
  for (std::size_t i = 1; i < nodes.size(); ++i) {
    if (std::min(nodes[i - 1].length, nodes[i].length) > path.ceiling()) continue;
    for (int k = 0; k < subdivisions; k += width) {
      const V u = count_from(k + 0.5) / double(subdivisions);
      places.push_back(nodes[i - 1].t + u);
      lengths.push_back(fit_between(nodes[i - 1], nodes[i], u) + path.overhead(places.back()));
      least = std::min(least, -max_lane(-lengths.back()));
    }
  }
  V mass{}, first{}, second{};
  for (std::size_t i = 0; i < places.size(); ++i) {
    const V share = exp(least - lengths[i]);
    mass += share;
    first += share * places[i];
    second += share * places[i] * places[i];
  }
  const double mean = sum(first) / sum(mass);
  const auto below = std::size_t(mean - nodes.front().t);
  ridge.restart(path.best_weights);
  return {least - std::log(sum(mass) / subdivisions), mean,
          std::sqrt(std::max(sum(second) / sum(mass) - mean * mean, 0.0)),
          fit_between(nodes[below], nodes[below + 1], mean - nodes[below].t), true};
}

std::vector<double> score_subsets(const Subsets& subsets, double tolerance, Index first,
                                  Index count, int threads) {
  const LabelledRows& all = subsets.rows;
  const auto X = Eigen::MatrixXd::Map(all.entries, all.size, all.columns);
  Eigen::VectorXd counts = Eigen::VectorXd::Ones(all.size);
  if (all.counts) counts = Eigen::VectorXd::Map(all.counts, all.size);
  const double total = counts.sum();

  std::vector<double> results(3 * count);
  parallel_for(count, threads, [&](Index i) {
    const std::int32_t* members = subsets.members + (first + i) * subsets.width;
    const int d = int(std::find(members, members + subsets.width, -1) - members);
    // Eigen cannot decompose an empty matrix.
    Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(std::max(d, 1), std::max(d, 1));
    for (int j = 0; j < d; ++j) {
      for (int k = 0; k <= j; ++k) {
        const auto a = X.col(members[j]), b = X.col(members[k]);
        gram(j, k) = subsets.gram ? subsets.gram[Index(members[j]) * all.columns + members[k]]
                     : all.counts ? a.cwiseProduct(counts).dot(b)
                                  : a.dot(b);
      }
    }
    // The fit is made on the principal axes, where its preconditioner is close to the Hessian.
    const double unit = gram.trace() > 0 ? gram.trace() / total : 1;
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> axes(gram);
    Eigen::MatrixXd turned(all.size, d);
    for (Index top = 0; top < all.size; top += turned_rows) {
      const Index length = std::min(turned_rows, all.size - top);
      Eigen::MatrixXd chosen(length, d);
      for (int j = 0; j < d; ++j) chosen.col(j) = X.col(members[j]).segment(top, length);
      turned.middleRows(top, length).noalias() = chosen * axes.eigenvectors().topLeftCorner(d, d);
    }
    const Eigen::VectorXd squares = axes.eigenvalues().cwiseMax(0);
    const Eigen::VectorXd information = squares * (subsets.impurity / unit);
    const std::vector<double> ones(d, 1), log_metric(d, std::log(unit));

    LabelledRows rows = all;
    rows.entries = turned.data();
    rows.columns = d;
    Ridge ridge({rows, log_metric.data(), squares.data()}, 0);
    const PenaltyChoice choice = choose_penalty(
        ridge, {{information.data(), ones.size()}, ones, subsets.impurity}, tolerance);
    results[3 * i] = choice.length;
    results[3 * i + 1] = std::log(unit / 2) - choice.log_variance;
    results[3 * i + 2] = choice.fit;
  });
  return results;
}

}  // namespace shtarkov

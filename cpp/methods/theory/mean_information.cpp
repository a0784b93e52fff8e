#include "methods/theory/mean_information.hpp"

#include <algorithm>

#include "parallel/parallel.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr double pi = std::numbers::pi;
constexpr double depth = 28;  // terms this far below the peak are dropped
constexpr Index items_per_task = 256;

// A rule in s that serves every norm from `lowest` to `highest`.
std::vector<AlongNodes> shared_rule(const FeatureLaw& law, double lowest, double highest) {
  if (law.ambient == 1) return {};
  const double transition = saturation_norm(law);
  const double frequency = 12 * std::hypot(highest, transition) / std::hypot(lowest, transition);
  return along_rule(law, lowest, {frequency, frequency, 34});
}

LogEigenvalues log_eigenvalues(const FeatureLaw& law, const std::vector<AlongNodes>& rule,
                               double norm) {
  if (law.ambient == 1) return {-norm - 2 * std::log1p(std::exp(-norm)), -HUGE_VAL};
  const double scale = std::max(norm, 1.0);  // keeps |w|^-3 from underflowing
  V along{}, across{};
  for (const AlongNodes& nodes : rule) {
    const V odds = exp(-norm * nodes.along);
    const V weight = (2 * scale) * nodes.weight * odds / ((1 + odds) * (1 + odds));
    along += weight * (scale * nodes.along) * (scale * nodes.along);
    across += weight * nodes.variance;
  }
  const double log_scale = norm > 1 ? std::log(norm) : 0;
  return {std::log(sum(along)) - 3 * log_scale, std::log(sum(across)) - log_scale};
}

// The integrand on an even lattice in log |w|, which serves every epsilon. Node k is at
// log |w| = (first + k) step.
class Lattice {
 public:
  Lattice(const FeatureLaw& law, double log_lowest, double log_highest, double step, int threads)
      : step_(step) {
    const Index first = Index(std::floor(log_lowest / step / lanes<V>)) * lanes<V>;
    const Index packs = (Index(log_highest / step) - first) / lanes<V> + 2;
    nodes_.resize(packs);
    parallel_for(packs, threads, [&](Index k) {
      const V log_norm = count_from(double(first + k * lanes<V>)) * step;
      const V norms = exp(log_norm);
      const std::vector<AlongNodes> rule = shared_rule(law, norms[0], norms[lanes<V> - 1]);
      Nodes& nodes = nodes_[k];
      nodes.log_square = 2 * log_norm;
      for (int lane = 0; lane < lanes<V>; ++lane) {
        const auto [along, across] = log_eigenvalues(law, rule, norms[lane]);
        nodes.log_volume[lane] = law.dimension * log_norm[lane] + along / 2 +
                                 (law.dimension > 1 ? (law.dimension - 1) * across / 2 : 0);
        nodes.log_drift[lane] = 2 * log_norm[lane] - along;
      }
    });
  }

  // The logarithm of the integrand is concave, so bisection finds its peak.
  double log_integral(double epsilon, double horizon) const {
    const double log_epsilon = std::log(epsilon);
    const double log_factor = std::max(2 * log_epsilon + std::log(2 / horizon), -1e300);
    const auto log_terms = [&](Index k) {
      const Nodes& nodes = nodes_[k];
      return nodes.log_volume - exp(nodes.log_square + log_epsilon) -
             exp(nodes.log_drift + log_factor);
    };
    Index peak = 0;
    for (Index end = std::ssize(nodes_); end - peak > 1;) {
      const Index middle = (peak + end) / 2;
      const V terms = log_terms(middle);
      (terms[1] > terms[0] ? peak : end) = middle;
    }
    const V highest = log_terms(peak);
    const double top = max_lane(highest);
    V total = exp(highest - top);
    for (const Index direction : {-1, 1}) {
      for (Index k = peak + direction; k >= 0 && k < std::ssize(nodes_); k += direction) {
        const V terms = log_terms(k) - top;
        total += exp(terms);
        if (all(terms < -depth)) break;
      }
    }
    return top + std::log(sum(total) * step_);
  }

 private:
  struct Nodes {
    V log_square, log_volume, log_drift;  // |w|^2, |w|^d sqrt(det B), w' B^-1 w
  };
  double step_;
  std::vector<Nodes> nodes_;
};

}  // namespace

void log_eigenvalues(const FeatureLaw& law, std::span<const double> norms, int threads,
                     LogEigenvalues* out) {
  parallel_ranges(std::ssize(norms), items_per_task, threads, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      out[i] = log_eigenvalues(law, shared_rule(law, norms[i], norms[i]), norms[i]);
    }
  });
}

double log_sphere_area(int dimension) {
  double area = std::log(dimension % 2 ? 2 : 2 * pi);
  for (int lower = dimension - 2; lower > 0; lower -= 2) area += std::log(2 * pi / lower);
  return area;
}

void log_information_integrals(const FeatureLaw& law, std::span<const double> epsilon,
                               std::span<const double> horizon, int threads, double* out) {
  if (epsilon.empty()) return;
  const double d = law.dimension;
  const auto [least, greatest] = std::ranges::minmax(epsilon);
  const double shortest = std::ranges::min(horizon);
  // Below the saturation and both penalties the integrand falls as |w|^d.
  const double drift_limit = std::log(law.spread() * std::sqrt(shortest) / 4) - std::log(greatest);
  const double log_transition =
      std::min({-std::log(law.spread()), -std::log(greatest) / 2, drift_limit});
  const double log_highest = (std::log(d + 2 * depth) - std::log(least)) / 2;
  const double frequency = std::isinf(shortest) ? 34 + 9 * std::sqrt(d) : 100 + 14 * std::sqrt(d);
  const Lattice lattice(law, log_transition - 1 - depth / d, log_highest, 2 * pi / frequency,
                        threads);

  const double log_area = log_sphere_area(law.dimension);
  parallel_ranges(std::ssize(epsilon), items_per_task, threads, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      out[i] = log_area + lattice.log_integral(epsilon[i], horizon[i]);
    }
  });
}

}  // namespace shtarkov

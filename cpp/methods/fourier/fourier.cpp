#include "methods/fourier/fourier.hpp"

#include <stdexcept>

#include "methods/fourier/integrand.hpp"

namespace shtarkov::fourier {
namespace {

struct Ring {
  double cosine, sine, weight;
};

// Node i of the n-point Gauss rule for int_0^pi f(cos t) sin^power(t) dt, where power <= 2.
Ring gauss_ring(int power, int n, int i) {
  if (power != 1) {
    const double step = pi / (n + power / 2), angle = step * (i + 0.5 + power / 4.0);
    const double sine = std::sin(angle);
    return {std::cos(angle), sine, power ? step * sine * sine : step};
  }
  double x = std::cos(pi * (i + 0.75) / (n + 0.5)), slope = 0;
  for (int iteration = 0; iteration < 5; ++iteration) {
    double below = 1, legendre = x;
    for (int k = 2; k <= n; ++k) {
      below = std::exchange(legendre, ((2 * k - 1) * x * legendre - (k - 1) * below) / k);
    }
    slope = n * (below - x * legendre) / (1 - x * x);
    x -= legendre / slope;
  }
  return {x, std::sqrt(1 - x * x), 2 / ((1 - x * x) * slope * slope)};
}

void add_scaled(ShellSum& total, const ShellSum& point, double weight, double share) {
  for (int i = 0; i < window_count; ++i) total.values[i] += weight * point.values[i];
  total.mass += weight * point.mass;
  total.aliased_mass += weight * point.aliased_mass;
  total.kurtotic_mass += weight * point.kurtotic_mass;
  total.discreteness += share * point.discreteness;
  total.seconds += point.seconds;
}

// A product rule on the sphere: rings around axis 0, each a sphere of one dimension less with nodes
// in proportion to its radius. An even integrand needs only the half where omega_0 >= 0.
class ShellRule {
 public:
  using Function = std::function<ShellSum(const double* weights, double allowance)>;

  ShellRule(const Function& integrand, const Shell& shell, int dimension)
      : integrand_(integrand), shell_(shell), dimension_(dimension) {}

  ShellSum integrate(bool even) {
    const int rings = dimension_ == 1 ? 2 : int(shell_.rings);
    for (int i = int(shell_.part); (even ? 2 * i : i) < rings; i += int(shell_.parts)) {
      visit_ring(0, rings, i, 1, even && 2 * i + 1 < rings ? 2 : 1);
    }
    return total_;
  }

 private:
  void visit_ring(int axis, int rings, int i, double radius, double weight) {
    const int below = std::min(dimension_, max_dimension) - 1 - axis;
    if (below <= 0) {
      omega_[axis] = i ? -radius : radius;
      return visit(weight);
    }
    const Ring ring = gauss_ring(below - 1, rings, i);
    omega_[axis] = radius * ring.cosine;
    const int inner =
        below == 1 ? 2 : std::min(rings, int(rings * ring.sine + std::cbrt(rings) + 1));
    for (int k = 0; k < inner; ++k) {
      visit_ring(axis + 1, inner, k, radius * ring.sine, weight * ring.weight);
    }
  }

  void visit(double weight) {
    constexpr double areas[] = {2, 2 * pi, 4 * pi, 2 * pi * pi};
    throw_if_stopped();
    if (std::isnan(total_.values[0])) return;
    double w[max_dimension], volume = 1, growth = 0;
    for (int j = 0; j < dimension_; ++j) {
      w[j] = shell_.radii[j] * omega_[j];
      volume *= shell_.radii[j];
      growth += omega_[j] * omega_[j] * shell_.slopes[j] / shell_.radii[j];
    }
    const double jacobian = volume * growth, area = areas[dimension_ - 1];
    add_scaled(total_, integrand_(w, shell_.allowance / (area * jacobian)), weight * jacobian,
               weight / area);
  }

  const Function& integrand_;
  const Shell& shell_;
  int dimension_;
  double omega_[max_dimension];
  ShellSum total_{};
};

template <int D>
std::vector<ShellSum> integrate(const Design& design, const double* counts,
                                const Settings& settings, const Shell* shells, Index count,
                                int threads) {
  const PackedDesign<D> packed_design(design, counts);
  const bool sliced = settings.ones > 0;
  std::vector<ShellSum> sums(count);
  // One task for each thread, because an integrand's workspace is as large as the design.
  std::atomic<Index> next = 0;
  parallel_for(std::clamp<Index>(count, 1, std::max(threads, 1)), threads, [&](Index) {
    Integrand<D> integrand(packed_design, settings);
    const ShellRule::Function function = std::ref(integrand);
    for (Index k = next++; k < count; k = next++) {
      sums[k] = ShellRule(function, shells[k], D - sliced).integrate(!sliced);
    }
  });
  return sums;
}

}  // namespace

std::vector<ShellSum> integrate_shells(const Design& design, const double* counts,
                                       const Settings& settings, const Shell* shells, Index count,
                                       int threads) {
  const int d = design.dimension(), order = settings.window_order;
  if (d < 1 + (settings.ones > 0) || d > max_dimension || order < 2 * window_count ||
      order > max_window_order) {
    throw std::invalid_argument("the dimension or the window's order is out of range");
  }
  constexpr std::array by_dimension{&integrate<1>, &integrate<2>, &integrate<3>, &integrate<4>};
  return by_dimension[d - 1](design, counts, settings, shells, count, threads);
}

}  // namespace shtarkov::fourier

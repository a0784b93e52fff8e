#include "methods/theory/feature_law.hpp"

#include <algorithm>
#include <utility>

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr double pi = std::numbers::pi;

// The density of s at zero. std::lgamma is avoided because it writes to a global.
double central_density(const FeatureLaw& law) {
  if (law.gaussian()) return 1 / std::sqrt(2 * pi);
  const bool even = std::fmod(law.ambient, 2) == 0;
  double density = even ? 1 / pi : 0.5;
  for (double ambient = even ? 2 : 3; ambient < law.ambient; ambient += 2) {
    density *= ambient / (ambient - 1);
  }
  return density;
}

// The end of the rule in the variable v, where s = tanh(sinh v), or s = v for the Gaussian.
double reach(const FeatureLaw& law, double norm, double depth) {
  const double saturated = depth / norm;
  if (law.gaussian()) return std::min(std::sqrt(2 * depth), saturated);
  double rapidity = std::acosh(std::exp(depth / (law.ambient - 1)));
  if (saturated < 1) rapidity = std::min(rapidity, std::atanh(saturated));
  return std::asinh(rapidity);
}

// (0F1(; order; z) - 1) and the same at order + 1, by their series. Needs |z| <= 4 order.
std::array<V, 2> bessel_series(double order, V z, double largest) {
  int terms = 1;
  for (double term = 1; term > 1e-17; ++terms) term *= largest / ((terms + 1) * (order + terms));
  V low{}, high{};
  for (int k = terms; k > 0; --k) {
    const V step = z * (1 / (k * (order + k - 1))), next = z * (1 / (k * (order + k)));
    low = low * step + step;
    high = high * next + next;
  }
  return {low, high};
}

}  // namespace

double saturation_norm(const FeatureLaw& law) {
  return law.gaussian() ? 1.4 : std::sqrt(1.5 * law.ambient + 8);
}

// The midpoint rule in t, with stretch * v = 2 asinh(grading sinh(t / 2)). The nodes are even near
// zero, then geometric, then even again; s = tanh(sinh v) removes the singularity at s = 1.
std::vector<AlongNodes> along_rule(const FeatureLaw& law, double norm, const AlongGrid& grid) {
  const double stretch = std::hypot(norm, saturation_norm(law));
  const double step = 2 * pi / grid.outer_frequency;
  const double grading = grid.outer_frequency / grid.central_frequency;
  const double last_v = reach(law, norm, grid.depth);
  const double last_t = 2 * std::asinh(std::sinh(stretch * last_v / 2) / grading);
  const double unit = central_density(law) * step / stretch;

  std::vector<AlongNodes> rule(std::size_t(last_t / step / lanes<V>) + 1);
  for (std::size_t k = 0; k < rule.size(); ++k) {
    const V inner = sinh(count_from(double(k * lanes<V>) + 0.5) * (step / 2));
    const V x = grading * inner, root = sqrt(1 + x * x);
    const V free_v = log1p(x + x * x / (1 + root)) * (2 / stretch);
    const V v = min(free_v, broadcast<V>(last_v));
    const V width = select(free_v > v, V{}, unit * grading * sqrt(1 + inner * inner) / root);
    AlongNodes& nodes = rule[k];
    if (law.gaussian()) {
      nodes = {v, width * exp(-0.5 * v * v), broadcast<V>(1), V{}};
    } else {
      const V rapidity = sinh(v), tangent = sinh(rapidity), squared = tangent * tangent;
      const V height = exp(-0.5 * (law.ambient - 1) * log1p(squared));
      nodes = {tangent / sqrt(1 + squared), width * height * sqrt(1 + rapidity * rapidity),
               1 / ((1 + squared) * (law.ambient - 1)), V{}};
    }
    nodes.odds = exp(-norm * nodes.along);
  }
  return rule;
}

AcrossMeans across_means(const FeatureLaw& law, V y) {
  if (law.gaussian()) {
    const V value = exp(-y);
    return {exp_minus_one(-y), value, y * value};
  }
  const double order = (law.ambient - 1) / 2;
  const V z = -order * y;
  const double largest = max_lane(-z);
  // The series cancels unless the order is high, and the recurrence is stable downward.
  const int extra_order = int(std::max(0.0, std::ceil(largest / 4 - order)));
  const auto [excess, next_excess] = bessel_series(order + extra_order, z, largest);
  if (extra_order == 0) return {excess, next_excess + 1, order * (next_excess - excess)};
  V low = excess + 1, high = next_excess + 1;
  for (int k = extra_order; k > 0; --k) {
    high = std::exchange(low, low + z * (1 / ((order + k) * (order + k - 1))) * high);
  }
  return {low - 1, high, order * (high - low)};
}

}  // namespace shtarkov

#include "methods/sample/labels.hpp"

namespace shtarkov::sampling {
namespace {

// Draws of each half of the rows, for a given number of ones.
constexpr double fewest_halves = 16, most_halves = 512;

}  // namespace

// Inversion, with the terms summed outwards from the mode, where they cannot underflow.
double binomial(double count, double p, double uniform) {
  if (p > 0.5) return count - binomial(count, 1 - p, uniform);
  const double mode = std::floor((count + 1) * p), odds = p / (1 - p);
  double mass = 0;
  const auto walk = [&](double level) {
    mass = 1;
    double k = mode;
    for (double term = 1; mass < level && k < count && term > 1e-17; ++k) {
      mass += term *= odds * (count - k) / (k + 1);
    }
    if (mass >= level) return k;
    k = mode;
    for (double term = 1; mass < level && k > 0 && term > 1e-17; --k) {
      mass += term *= k / (odds * (count - k + 1));
    }
    return k;
  };
  throw_if_stopped();
  walk(INFINITY);
  return walk(uniform * mass);
}

double Labels::saturated_loss() const {
  V losses{};
  for (std::size_t k = 0; k < ones.size(); ++k) {
    if (!any(is_mixed(k))) continue;
    const V zeros = counts[k] - ones[k];
    losses -= select(is_mixed(k),
                     ones[k] * log(ones[k] / counts[k]) + zeros * log(zeros / counts[k]), V{});
  }
  return quick_sum(losses);
}

// Draws the packs first, first + step, ..., and returns their number of ones.
double Labels::draw_packs(const Vector& probabilities, std::size_t first, std::size_t step,
                          Streams& random) {
  V drawn{};
  for (std::size_t k = first; k < ones.size(); k += step) {
    const auto many = counts[k] > most_single_copies;
    V found{};
    for (V left = select(many, V{}, counts[k]); any(left > 0); left -= 1) {
      found +=
          select((left > 0) & (random.packs.uniform() < probabilities[k]), broadcast<V>(1), V{});
    }
    for (int lane = 0; any(many) && lane < width; ++lane) {
      if (many[lane])
        found[lane] = binomial(counts[k][lane], probabilities[k][lane], random.single.uniform());
    }
    drawn += ones[k] = found;
  }
  return quick_sum(drawn);
}

void Labels::draw(const Vector& probabilities, Streams& random) {
  draw_packs(probabilities, 0, 1, random);
}

// R draws of the even packs and R of the odd ones make R^2 labelings, for the price of R.
double Labels::draw_with_total(const Vector& probabilities, double positives, double expected,
                               Streams& random) {
  const int repeats = int(std::clamp(6 / std::sqrt(expected), fewest_halves, most_halves));
  std::vector<Streams> starts;
  std::vector<double> totals;
  starts.reserve(2 * repeats);
  for (int i = 0; i < 2 * repeats; ++i) {
    throw_if_stopped();
    starts.push_back(random);
    totals.push_back(draw_packs(probabilities, i / repeats, 2, random));
  }
  int matches = 0, even = 0, odd = 0;
  for (int i = 0; i < repeats; ++i) {
    for (int j = repeats; j < 2 * repeats; ++j) {
      if (totals[i] + totals[j] != positives) continue;
      if (++matches * random.single.uniform() < 1) even = i, odd = j;
    }
  }
  draw_packs(probabilities, 0, 2, starts[even]);
  draw_packs(probabilities, 1, 2, starts[odd]);
  return double(matches) / repeats / repeats;
}

}  // namespace shtarkov::sampling

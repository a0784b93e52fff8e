#include <algorithm>
#include <cmath>
#include <numbers>

#include "methods/predict/equalize.hpp"
#include "methods/predict/grid.hpp"
#include "methods/predict/logistic_normal.hpp"
#include "methods/predict/propagation.hpp"
#include "tests/support/check.hpp"

using namespace shtarkov;

namespace {

// E expit(z)^ones expit(-z)^zeros for a normal z, by the trapezoid rule.
double normal_mean(double mean, double variance, int ones, int zeros) {
  double total = 0;
  for (double u = -25; u < 25; u += 1e-3) {
    const double z = mean + u * std::sqrt(variance);
    total += std::exp(-ones * softplus(-z) - zeros * softplus(z) - u * u / 2);
  }
  return total * 1e-3 / std::sqrt(2 * std::numbers::pi);
}

void logistic_normal_matches_quadrature() {
  for (const double mean : {-60, -9, -1, 0, 2, 30}) {
    for (const double variance : {0.01, 1.0, 30.0, 1e4}) {
      const LogisticNormal got(broadcast<Pack<double>>(mean), broadcast<Pack<double>>(variance));
      const double mass = normal_mean(mean, variance, 1, 0);
      const double slope = normal_mean(mean, variance, 1, 1) / mass;
      const double bend = slope - 2 * normal_mean(mean, variance, 2, 1) / mass;
      CHECK_NEAR(got.value()[0], mass, std::min(1e-6, 1e-3 * mass));
      CHECK_NEAR(got.slope[0], slope, 1e-3);
      CHECK_NEAR(got.curvature[0], slope * slope - bend, 1e-3);
    }
  }
}

// A coin with a free weight. Its Shtarkov sum is a sum over the number of ones.
void equalized_grid_has_the_regret_of_a_coin() {
  constexpr int size = 60;
  const std::vector<double> rows(size, 1);
  const double metric = 0, start = 0;
  const Design design{rows.data(), size, {&metric, 1, false}};
  const auto best_fit = [](double k) {
    return k == 0 || k == size ? 0 : k * std::log(k / size) + (size - k) * std::log1p(-k / size);
  };
  double shtarkov_sum = 0;
  for (double k = 0, ways = 1; k <= size; ways *= (size - k) / (k + 1), ++k) {
    shtarkov_sum += ways * std::exp(best_fit(k));
  }
  CHECK(build_grid(design, {{}, size, &start, 30, 0.8, 5}).empty());
  std::vector<double> prior = build_grid(design, {{}, size, &start, 30, 0.8, 1000});
  const Index count = std::ssize(prior) / (Atoms::first_coordinate + 1);
  equalize(design, {prior.data(), count, 1}, 2);
  for (int ones = 0; ones <= size; ++ones) {
    std::vector<double> table = prior;
    const Atoms atoms{table.data(), count, 1};
    double loss = 0;
    for (int t = 0; t < size; ++t) {
      const LabelProbabilities chances = predict(atoms, design.row(t));
      loss -= std::log(t < ones ? chances.one : chances.zero);
      observe(atoms, design.row(t), t < ones);
    }
    CHECK_NEAR(loss + best_fit(ones), std::log(shtarkov_sum), 0.01);
  }
}

// Two coins, seen through a rotation, so that the evidence is a product of two integrals.
void propagation_finds_the_evidence_of_each_prior() {
  constexpr int size = 40, priors = 8;
  std::vector<double> rows, labels, variances;
  for (int t = 0; t < size; ++t) {
    rows.insert(rows.end(), {t % 2 ? 0.6 : -0.8, t % 2 ? 0.8 : 0.6});
    labels.push_back(t % 2 ? t % 4 == 1 : t % 10 == 2);
  }
  for (int k = 0; k < 2 * priors; ++k) variances.push_back(0.02 * (1 << k % priors));
  const double metric[] = {1, 1};
  const Design design{rows.data(), size, {metric, 2, false}};
  std::vector<double> table = start_posteriors(design, variances.data(), priors);
  const auto evidence = play_sequences(design, labels.data(), 1, size, {table.data(), priors}, 1);
  for (int k = 0; k < priors; ++k) {
    const double exact = normal_mean(0, variances[k], 10, 10) * normal_mean(0, variances[k], 4, 16);
    CHECK_NEAR(evidence[k], std::log(exact), 0.01);
  }
}

}  // namespace

void run_tests() {
  logistic_normal_matches_quadrature();
  equalized_grid_has_the_regret_of_a_coin();
  propagation_finds_the_evidence_of_each_prior();
}

#include <algorithm>
#include <cmath>
#include <numbers>

#include "methods/predict/equalize.hpp"
#include "methods/predict/grid.hpp"
#include "methods/predict/logistic_normal.hpp"
#include "methods/predict/propagation.hpp"
#include "methods/predict/row_factor.hpp"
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

// log E psi for the label 1, by the trapezoid rule and bisection for each refit.
double log_mean_gain(double mean, double variance, double v) {
  double total = 0;
  for (double u = -12; u < 12; u += 0.01) {
    const double m = mean + u * std::sqrt(variance);
    double low = 0, high = 1;
    for (int k = 0; k < 50; ++k) {
      const double residual = (low + high) / 2;
      (expit(-m - v * residual) > residual ? low : high) = residual;
    }
    total += std::exp(-softplus(-m - v * low) - v * low * low / 2 - u * u / 2);
  }
  return std::log(total * 0.01 / std::sqrt(2 * std::numbers::pi));
}

// The closed form is exact at v = 0, and otherwise good to 8% at two standard deviations.
void the_refit_gain_matches_quadrature() {
  using V = Pack<double>;
  for (const double v : {0.0, 0.05, 1.0, 30.0, 1e4}) {
    for (const double variance : {0.01, 2.0, 3 * v + 10}) {
      for (const double place : {-2.0, -0.5, 0.0, 1.0}) {
        const double mean = place * std::sqrt(3 + variance + v), unit = std::sqrt(1 + variance + v);
        const auto at = [&](double by, double more) {
          return log_mean_gain(mean + by, variance, v + more);
        };
        const RowFactor<V> got =
            RefitGain<V>(broadcast<V>(variance), broadcast<V>(v))(broadcast<V>(mean));
        const double h = 0.01 * unit, k = 1e-4 * (1 + v), allowed = 1e-3 + 0.08 * v / (v + 1);
        const double slope = (at(h, 0) - at(-h, 0)) / (2 * h);
        const double curvature = (2 * at(0, 0) - at(h, 0) - at(-h, 0)) / (h * h);
        const double stiffness = 2 * (at(0, k) - at(0, 0)) / k + curvature - slope * slope;
        CHECK_NEAR(got.log_mean[0], at(0, 0), allowed);
        CHECK_NEAR(got.slope[0] * unit, slope * unit, allowed);
        CHECK_NEAR(got.curvature[0] * unit * unit, curvature * unit * unit, 4 * allowed);
        CHECK_NEAR(got.stiffness[0] * unit * unit, stiffness * unit * unit, 0.02 + 4 * allowed);
      }
    }
  }
}

// A coin under a penalty. Once every label is seen, the sum has one term: exp F.
void the_last_sum_is_the_best_fit() {
  constexpr int size = 40, ones = 31, penalties = 8;
  const std::vector<double> rows(size, 1), bounds(penalties, 1);
  std::vector<double> labels(size), precisions;
  std::fill_n(labels.begin(), ones, 1);
  for (int k = 0; k < penalties; ++k) precisions.push_back(0.02 * (1 << k));
  const double metric = 1;
  const Design design{rows.data(), size, {&metric, 1, false}};
  std::vector<double> table = start_sites(design, precisions.data(), bounds.data(), penalties);
  refit_sites(design, labels, {20 * size, size, 1}, {table.data(), penalties});
  for (int k = 0; k < penalties; ++k) {
    double best = -HUGE_VAL;
    for (double w = 0; w < 2; w += 1e-3) {
      best = std::max(best, ones * w - size * softplus(w) - precisions[k] * w * w / 2);
    }
    CHECK_NEAR(table[table.size() - penalties + k], best, 0.01);
  }
}

}  // namespace

void run_tests() {
  logistic_normal_matches_quadrature();
  equalized_grid_has_the_regret_of_a_coin();
  the_refit_gain_matches_quadrature();
  the_last_sum_is_the_best_fit();
}

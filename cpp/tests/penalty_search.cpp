#include "methods/choice/penalty_search.hpp"

#include "methods/choice/jeffreys.hpp"
#include "simd/random.hpp"
#include "tests/support/check.hpp"

using namespace shtarkov;

namespace {

constexpr int draw_count = 2048;

std::vector<double> make_draws(int columns) {
  std::vector<double> draws((1 + columns) * draw_count);
  Random<double> random(1, 0);
  for (double& draw : draws) draw = random.normal();
  for (int k = 0; k < draw_count; ++k) {
    const double chance = (k * 1251 % draw_count + 0.5) / draw_count;
    draws[k] = std::log(chance / (1 - chance));
  }
  return draws;
}

// For a coin, J = sqrt(pi T / 2). A weight held tightly changes nothing.
void a_coin_has_its_known_integral() {
  constexpr int size = 100;
  std::vector<double> entries;
  for (int t = 0; t < size; ++t) entries.insert(entries.end(), {0.1, t % 2 ? 0.1 : -0.1});
  const std::vector<double> draws = make_draws(1);
  JeffreysIntegral jeffreys(Rows<double>{entries.data(), size, 2}, true, draws.data(), draw_count);
  const double metric[] = {0, 1e9};
  const JeffreysEstimate estimate = jeffreys.estimate(metric);
  CHECK_NEAR(estimate.log_integral, std::log(std::numbers::pi * size / 2) / 2, 0.01);
  CHECK(estimate.effective_draws > draw_count / 2);
}

void the_column_that_makes_the_labels_scores_best() {
  constexpr int size = 200;
  Random<double> random(2, 0);
  std::vector<double> X(2 * size), labels(size);
  for (double& entry : X) entry = random.normal();
  for (int t = 0; t < size; ++t) labels[t] = random.uniform() < expit(2 * X[2 * t + 1]);
  const std::vector<double> draws = make_draws(2);
  const std::int32_t members[] = {1, -1, -1, -1, 0, -1, 0, 1};
  const Subsets subsets{X.data(), size, 2, members, 2};
  const auto results = score_subsets(subsets, labels.data(), {draws.data(), draw_count}, 0, 4, 1);
  for (int other = 1; other < 4; ++other) CHECK(results[1] < results[3 * other + 1]);
  // The penalty's Gaussian is about as wide as the weight: 2 epsilon w^2 is near 1.
  CHECK_NEAR(results[0], std::log(1.0 / 8), 1);
  CHECK(results == score_subsets(subsets, labels.data(), {draws.data(), draw_count}, 0, 4, 2));
}

}  // namespace

void run_tests() {
  a_coin_has_its_known_integral();
  the_column_that_makes_the_labels_scores_best();
}

#include "solver/newton.hpp"

#include "loss/lane_model.hpp"
#include "simd/double_double.hpp"
#include "tests/support/check.hpp"

using namespace shtarkov;

namespace {

const double identity[] = {1, 0, 0, 1};

// Two groups of ten rows, each with its own weight, and 3 and `ones` positive labels.
template <class V, int D>
std::pair<NewtonResult<V>, Newton<V, D>> fit_groups(double ones, double metric, bool ball) {
  const double counts[] = {10, 10}, metrics[] = {metric, metric};
  LaneModel<V, D> model(Rows<double>{identity, 2, 2, counts});
  model.labels = {broadcast<V>(3), broadcast<V>(ones)};
  Newton<V, D> newton({metrics, 2, ball});
  newton.w[0] = broadcast<V>(40);
  const auto result = newton.solve(model, {.tolerance = 1e-11});
  CHECK(all(result.converged));
  return {result, newton};
}

double group_loss(double ones, double z) { return 10 * std::log1p(std::exp(z)) - ones * z; }

template <class V, int D>
void planted_solutions_are_found() {
  const auto mean = [](V v) { return sum(v) / lanes<V>; };
  const double best = group_loss(3, std::log(3.0 / 7));

  const auto [free, free_solver] = fit_groups<V, D>(7, 0, false);
  CHECK_NEAR(mean(free.objective), 2 * best, mean(free.error) + 1e-14);
  CHECK_NEAR(mean(free_solver.w[1]), std::log(7.0 / 3), 1e-7);

  // The second weight goes to infinity, and its group costs nothing.
  const auto separated = fit_groups<V, D>(10, 0, false).first;
  CHECK_NEAR(mean(separated.objective), best, mean(separated.error) + 1e-14);

  // By symmetry the solution is (-z, z); the penalty is chosen to put it at z = 1/2.
  const double pull = 7 - 10 / (1 + std::exp(-0.5));
  const auto penalized = fit_groups<V, D>(7, 2 * pull, false).first;
  CHECK_NEAR(mean(penalized.objective), 2 * group_loss(7, 0.5) + pull / 2, 1e-11);

  const auto [bound, bound_solver] = fit_groups<V, D>(7, 2, true);
  CHECK_NEAR(mean(bound.objective), 2 * group_loss(7, 0.5), 1e-11);
  CHECK_NEAR(mean(bound_solver.multiplier), pull, 1e-5);

  const auto [slack, slack_solver] = fit_groups<V, D>(7, 0.01, true);
  CHECK_NEAR(mean(slack.objective), 2 * best, 1e-11);
  CHECK(mean(slack_solver.multiplier) == 0);
}

void derivatives_match_finite_differences() {
  constexpr int size = 150, d = 11;
  std::vector<double> X(size * d), w(d), gradient(d), hessian(packed(d)), up(d), down(d);
  for (int k = 0; k < size * d; ++k) X[k] = std::sin(k * k);
  for (int j = 0; j < d; ++j) w[j] = std::cos(j);
  LaneModel<double> model(Rows<double>{X.data(), size, d});
  for (int t = 0; t < size; ++t) model.labels[t] = t % 3 == 0;
  model.evaluate(w.data(), gradient.data(), hessian.data());
  for (int i = 0; i < d; ++i) {
    constexpr double h = 1e-5;
    w[i] += h;
    const double above = model.evaluate(w.data(), up.data(), nullptr);
    w[i] -= 2 * h;
    const double below = model.evaluate(w.data(), down.data(), nullptr);
    w[i] += h;
    CHECK_NEAR(gradient[i], (above - below) / (2 * h), 1e-7);
    for (int j = 0; j <= i; ++j)
      CHECK_NEAR(hessian[packed(i, j)], (up[j] - down[j]) / (2 * h), 1e-7);
  }
}

// Packs take another route through a large factorization than plain doubles do.
void factors_of_every_size_solve_their_systems() {
  using P = Pack<double>;
  for (int d = 1; d <= 19; ++d) {
    Factor<P> packs(d);
    Factor<double> plain(d);
    std::vector<P> x(d);
    for (int i = 0; i < d; ++i) {
      for (int j = 0; j < d; ++j) {
        const double entry = i == j ? d : std::cos(i * j + i + j);
        x[i] += entry * (j + 1);
        if (j <= i) packs.entries[packed(i, j)] += plain.entries[packed(i, j)] = entry;
      }
    }
    double form = 0;
    for (int j = 0; j < d; ++j) form += x[j][0] * (j + 1);
    packs.decompose();
    plain.decompose();
    CHECK_NEAR(packs.solve(x.data())[0], form, 1e-12 * form);
    for (int j = 0; j < d; ++j) CHECK_NEAR(x[j][1], j + 1, 1e-12);
    CHECK_NEAR(packs.uncertainty[0], plain.uncertainty, 1e-9 * plain.uncertainty);
  }
}

void double_doubles_keep_what_doubles_lose() {
  const DoubleDouble one = broadcast<DoubleDouble>(1), third = one / 3, root = sqrt(2 * one);
  CHECK_NEAR(((one + 1e-25) - 1)[0], 1e-25, 1e-40);
  CHECK_NEAR((3 * third - 1)[0], 0, 1e-31);
  CHECK_NEAR((third - 1.0 / 3)[0], 0x1p-54 / 3, 1e-32);
  CHECK_NEAR((root * root - 2)[0], 0, 1e-31);
  CHECK((one + INFINITY)[0] == INFINITY);
}

}  // namespace

void run_tests() {
  factors_of_every_size_solve_their_systems();
  double_doubles_keep_what_doubles_lose();
  planted_solutions_are_found<double, dynamic>();
  planted_solutions_are_found<Pack<double>, 2>();
  derivatives_match_finite_differences();
}

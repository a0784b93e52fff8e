#include "loss/firth.hpp"
#include "methods/exact/count_table.hpp"
#include "methods/infer/inversion.hpp"
#include "methods/infer/profile.hpp"
#include "simd/random.hpp"
#include "tests/support/check.hpp"

using namespace shtarkov;

namespace {

// Sizes that fill no pack, tile or block.
struct Table {
  Vector X, labels, counts, centre, factor;
  Dataset data;

  Table(Index size, int columns, double signal) : centre(columns), factor(columns, 1) {
    Random<double> random(1, 0);
    for (Index t = 0; t < size; ++t) {
      for (int j = 0; j < columns; ++j) X.push_back(random.normal());
      labels.push_back(signal * X.back() > random.normal());
      counts.push_back(double(1 + t % 3));
    }
    data = {{X.data(), size, columns, counts.data()},
            true,
            centre.data(),
            factor.data(),
            0,
            labels.data()};
  }
};

void firths_derivatives_are_those_of_its_value(Index size, int columns) {
  const Table table(size, columns, 1);
  const WhitenedRows rows(table.data);
  FirthLoss loss(rows, true);
  const int d = rows.dimension();
  constexpr double step = 1e-5;
  Vector w(d, 0.2), gradient(d), hessian(packed(d)), above(d), below(d);
  loss.expire_penalty_hessian();
  loss.evaluate(w.data(), gradient.data(), hessian.data());
  for (int i = 0; i < d; ++i) {
    Vector moved = w;
    moved[i] += step;
    double change = loss.evaluate(moved.data(), above.data(), nullptr);
    moved[i] -= 2 * step;
    change -= loss.evaluate(moved.data(), below.data(), nullptr);
    CHECK_NEAR(change / (2 * step), gradient[i], 1e-6);
    for (int j = 0; j <= i; ++j)
      CHECK_NEAR((above[j] - below[j]) / (2 * step), hessian[packed(i, j)], 1e-6);
  }
}

void intervals_surround_their_estimates(Index size, double signal) {
  const Table table(size, 2, signal);
  const Profiles result =
      profile(table.data, true, nullptr, {1.96, {0, 1, 2}, {{0}, {1}, {2}, {1, 2}}}, 2);
  for (int j = 0; j < 3; ++j)
    CHECK(result.low[j] < result.coef[j] && result.coef[j] < result.high[j]);
  CHECK(result.low[2] > 0 && result.statistics[3] >= result.statistics[2]);
}

// Groups of 3 and 4 with 3 ones in all: the second holds t of them in C(3, 3 - t) C(4, t) ways.
void a_two_by_two_table_is_hypergeometric() {
  const double ways[] = {1, 12, 18, 4}, counts[] = {3, 4}, ones[] = {1, 2}, log_odds[] = {0, 0},
               scale = 1;
  const std::int64_t steps[] = {1, 0, 1, 1}, second[] = {0, 1}, total = 3;
  const Vector logs = count_conditionally({steps, counts, 2, 2}, {3});
  for (int t = 0; t < 4; ++t) CHECK_NEAR(std::exp(logs[t]), ways[t], 1e-12);
  CHECK(std::isinf(logs[4]));

  const Vector spectrum =
      conditional_spectrum({second, counts, ones, log_odds, {2}, &scale, &total, 1, {4}, 26}, 1);
  CHECK_NEAR(spectrum[0], 35.0 / 128, 1e-14);
  CHECK_NEAR((spectrum[0] + 2 * spectrum[2] + spectrum[4]) / 4, ways[2] / 128, 1e-14);
}

}  // namespace

void run_tests() {
  firths_derivatives_are_those_of_its_value(9, 2);
  firths_derivatives_are_those_of_its_value(301, 25);
  firths_derivatives_are_those_of_its_value(43, 18);  // K by pairs of rows
  intervals_surround_their_estimates(301, 1);
  intervals_surround_their_estimates(21, 100);
  a_two_by_two_table_is_hypergeometric();
}

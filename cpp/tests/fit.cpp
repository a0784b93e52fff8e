#include "methods/fit/fit.hpp"

#include <cmath>

#include "linalg/factor.hpp"
#include "loss/row_model.hpp"
#include "tests/support/check.hpp"

using namespace shtarkov;

namespace {

using Vector = std::vector<double>;

struct Data {
  Vector X, y;
  Standardization scaling;

  Dataset table(const double* weights = nullptr) {
    Dataset table{{X.data(), Index(y.size()), int(X.size() / y.size()), weights}, true};
    scaling = standardize(table, 1);
    table.centre = scaling.centre.data();
    table.factor = scaling.factor.data();
    table.largest_row_norm = scaling.largest_row_norm;
    table.labels = y.data();
    return table;
  }
};

Data noisy(int size, int columns) {
  Data data;
  for (double k = 0; k < size * columns; ++k) data.X.push_back(5 + 3 * std::sin(k * k));
  for (int t = 0; t < size; ++t) data.y.push_back(data.X[t * columns] + 4 * std::cos(t) > 5);
  return data;
}

// Sizes on both sides of a pack, a block and a chunk, against a plain loop.
void sums_match_a_plain_loop(int size, int columns, bool weighted) {
  Data data = noisy(size, columns);
  const int d = columns + 1;
  Vector w(d), weights(size), z(d, 1), gradient(d), hessian(packed(d));
  for (int j = 0; j < d; ++j) w[j] = std::cos(j);
  for (int t = 0; t < size; ++t) weights[t] = weighted ? 1 + t % 3 : 1;
  const Dataset table = data.table(weighted ? weights.data() : nullptr);
  double loss = 0;
  for (int t = 0; t < size; ++t) {
    double predictor = w[0];
    for (int j = 0; j < columns; ++j) {
      z[j + 1] = (table.row(t)[j] - table.centre[j]) * table.factor[j];
      predictor += w[j + 1] * z[j + 1];
    }
    const double p = 1 / (1 + std::exp(-predictor));
    loss -= weights[t] * std::log(data.y[t] ? p : 1 - p);
    for (int i = 0; i < d; ++i) {
      gradient[i] += weights[t] * (p - data.y[t]) * z[i];
      for (int j = 0; j <= i; ++j) hessian[packed(i, j)] += weights[t] * p * (1 - p) * z[i] * z[j];
    }
  }
  const auto sums = RowModel(table, 1).sum_rows(w.data(), true);
  CHECK_NEAR(sums.loss, loss, 1e-11 * size);
  for (int j = 0; j < d; ++j) CHECK_NEAR(sums.gradient[j], gradient[j], 1e-13 * size);
  for (Index k = 0; k < packed(d); ++k) CHECK_NEAR(sums.hessian[k], hessian[k], 1e-13 * size);
}

void large_fit_is_stationary_and_the_same_on_any_threads() {
  Data data = noisy(24'000, 30);
  const Dataset table = data.table();
  const Vector free(31);
  const Solution one = fit(table, {free.data(), 31, false}, Objective::loss, nullptr, 1e-14, 1);
  const Solution three = fit(table, {free.data(), 31, false}, Objective::loss, nullptr, 1e-14, 3);
  CHECK(one.converged && one.overlaps && one.w == three.w);
  const auto sums = RowModel(table, 1).sum_rows(one.w.data(), false);
  for (double slope : sums.gradient) CHECK_NEAR(slope, 0, 1e-5);
}

void separated_rows_are_never_said_to_overlap() {
  const double free[] = {0, 0};
  Data complete{{1, 2, 3, 4}, {0, 0, 1, 1}, {}}, quasi{{1, 2, 2, 4}, {0, 0, 1, 1}, {}};
  const Solution apart =
      fit(complete.table(), {free, 2, false}, Objective::loss, nullptr, 1e-14, 1);
  CHECK(apart.separated && !apart.overlaps && apart.least_margin > 0);
  const Solution tied = fit(quasi.table(), {free, 2, false}, Objective::loss, nullptr, 1e-14, 1);
  CHECK(!tied.separated && !tied.overlaps);
  CHECK_NEAR(tied.loss, 2 * std::log(2), 1e-12);
}

// Standardized, the rows are one negative at -sqrt 3 and three positives at 1 / sqrt 3. The
// intercept balances exp(b - slope sqrt 3) against 3 exp(-b - slope / sqrt 3).
void logarithm_finds_the_fit_where_the_loss_underflows() {
  Data data{{0, 1, 1, 1}, {0, 1, 1, 1}, {}};
  const double slope = 1e4, metric[] = {0, 1 / (slope * slope)}, start[] = {5700, slope};
  const Solution far = fit(data.table(), {metric, 2, true}, Objective::log_loss, start, 1e-14, 1);
  CHECK(far.converged && far.binding && far.loss == 0);
  CHECK_NEAR(far.w[0], slope / std::sqrt(3) + std::log(3) / 2, 1e-8);
  CHECK_NEAR(far.w[1], slope, 1e-8);
}

}  // namespace

void run_tests() {
  for (int size : {3, 256, 261, 9001}) {
    for (int columns : {1, 10}) sums_match_a_plain_loop(size, columns, size % 2 && columns > 1);
  }
  large_fit_is_stationary_and_the_same_on_any_threads();
  separated_rows_are_never_said_to_overlap();
  logarithm_finds_the_fit_where_the_loss_underflows();
}

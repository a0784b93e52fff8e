#include "solver/ridge.hpp"

#include <cmath>

#include "tests/support/check.hpp"

using namespace shtarkov;

namespace {

// Dice with free weights, one column each. Face k of die j came up 1 + j + k times, so the fit is
// those frequencies.
void dice_have_their_frequencies(Matrix::Layout layout, int dice, int faces) {
  const int size = dice * faces;
  std::vector<double> entries(layout == Matrix::Layout::sparse ? size : size * dice), labels,
      counts;
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> positions;
  double expected = 0;
  for (int t = 0; t < size; ++t) {
    const int j = t / faces, k = t % faces;
    entries[layout == Matrix::Layout::sparse      ? t
            : layout == Matrix::Layout::row_major ? t * dice + j
                                                  : j * size + t] = 1;
    starts.push_back(t + 1);
    positions.push_back(j);
    labels.push_back(k);
    counts.push_back(1 + j + k);
    expected -= counts[t] * std::log(counts[t] / (faces * (1 + j + (faces - 1) / 2.0)));
  }
  const Matrix X{layout,        entries.data(),  size, dice, counts.data(),
                 starts.data(), positions.data()};
  const std::vector<double> log_metric(dice, -INFINITY), squares(dice, faces);
  Ridge ridge({{X, labels.data(), faces}, log_metric.data(), squares.data()}, 2);
  CHECK(ridge.minimize(0, 1e-12));
  CHECK_NEAR(ridge.objective(), expected, 1e-8);
}

}  // namespace

void run_tests() {
  using enum Matrix::Layout;
  for (const auto layout : {row_major, column_major, sparse}) {
    for (const int faces : {2, 3, 11}) dice_have_their_frequencies(layout, 53, faces);
  }
}

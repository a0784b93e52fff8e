#include "data/resolution.hpp"

namespace shtarkov {
namespace {

// A column has two scales if its range is this many times what its usual gaps add up to.
constexpr double split_ratio = 1e3;
constexpr double tiny_row = 1e-6;
constexpr Index sampled_rows = 512;
constexpr double least_unit = 1e-300;  // stands in for the size of a column of zeros
// Among thousands of labelings, some boundary passes a row at about the square of the least gap.
// Below this gap, that comes too close to tie_resolution.
constexpr double near_tie = 1e-6;
// A column with more values has such gaps by chance, and its sum is not taken labeling by labeling.
constexpr std::size_t most_values_with_near_ties = 64;

// Between a column's distinct values, in its unit.
std::vector<double> gaps_of(const Rows<double>& X, int j, double unit) {
  std::vector<double> values, gaps;
  for (Index t = 0; t < X.size; t += 1 + X.size / sampled_rows)
    values.push_back(X.row(t)[j] / unit);
  std::ranges::sort(values);
  for (std::size_t k = 1; k < values.size(); ++k) {
    const double gap = values[k] - values[k - 1];
    if (gap > tie_resolution * std::abs(values[k])) gaps.push_back(gap);
  }
  return gaps;
}

// The lower quartile of the gaps, times their number.
double usual_range(std::vector<double> gaps) {
  if (gaps.empty()) return INFINITY;
  const auto quartile = gaps.begin() + (std::ssize(gaps) - 1) / 4;
  std::ranges::nth_element(gaps, quartile);
  return *quartile * double(gaps.size());
}

}  // namespace

Scales find_scales(const Rows<double>& X, bool intercept) {
  std::vector<double> lowest(X.row(0), X.row(1)), highest = lowest, unit(X.columns);
  for (Index t = 0; t < X.size; ++t) {
    for (int j = 0; j < X.columns; ++j) {
      lowest[j] = std::min(lowest[j], X.row(t)[j]);
      highest[j] = std::max(highest[j], X.row(t)[j]);
    }
  }
  Scales scales;
  for (int j = 0; j < X.columns; ++j) {
    throw_if_stopped();
    unit[j] = std::max({highest[j], -lowest[j], least_unit});
    const double range = intercept ? highest[j] / unit[j] - lowest[j] / unit[j] : 1;
    const std::vector<double> gaps = gaps_of(X, j, unit[j]);
    if (range > split_ratio * usual_range(gaps)) scales.split_columns.push_back(j);
    scales.near_ties |= gaps.size() < most_values_with_near_ties &&
                        std::ranges::any_of(gaps, [](double gap) { return gap < near_tie; });
  }
  for (Index t = 0; t < X.size; ++t) {
    bool nonzero = false, large = intercept;
    for (int j = 0; j < X.columns; ++j) {
      const double size = std::abs(X.row(t)[j]);
      nonzero |= size > 0;
      large |= size >= tiny_row * unit[j];
      scales.hidden_entries |= (size > 0) & (size <= tie_resolution * unit[j]);
    }
    scales.tiny_rows |= nonzero && !large;
  }
  return scales;
}

}  // namespace shtarkov

#include "methods/fourier/series.hpp"
#include "tests/support/check.hpp"

using namespace shtarkov;
using namespace shtarkov::fourier;

namespace {

// The kernel is the Fourier transform of the window.
void the_kernel_matches_the_window() {
  const Windows windows(20, 1);
  for (const double v : {0.0, 0.7, 3.1}) {
    PerWindow<V> transform{}, kernel{};
    const double step = 0.1;
    for (double u = step / 2; u < 15; u += step) {
      const double weight = 2 * step * std::cos(u * v) / std::sqrt(2 * pi);
      windows.add_windows(transform, broadcast<V>(weight), broadcast<V>(u * u / 2));
    }
    const V log_weight{}, y = broadcast<V>(v * v / 2);
    windows.add_kernels<1>(kernel, &log_weight, &y);
    for (int i = 0; i < window_count; ++i) CHECK_NEAR(transform[i][0], kernel[i][0], 1e-12);
  }
}

void the_series_matches_the_log_of_the_product() {
  PackedRows<3> rows{};
  for (int t = 0; t < width; ++t) {
    for (int j = 0; j < 3; ++j) rows.a[j][t] = 0.2 * std::sin(1 + t + 2.3 * j);
    rows.p[t] = 0.5 / (t + 1);
    rows.count[t] = 1 + t % 3;
  }
  Series<3> series;
  series.start(max_series_order);
  series.add(rows, rows.count, max_series_order);
  series.finish();
  const Vector<3> u{0.9, -1.1, 0.7};
  const LineSeries line = series.along(u.data());
  double real = 0, imaginary = 0;
  for (int k = max_series_order; k >= 0; --k) {
    real = real * u[2] + line.real[k];
    imaginary = imaginary * u[2] + line.imaginary[k];
  }
  for (int t = 0; t < width; ++t) {
    const double phase = dot<3>(rows.a, u)[t], p = rows.p[t];
    const double re = 1 - p + p * std::cos(phase), im = p * std::sin(phase);
    real -= rows.count[t] * std::log(std::hypot(re, im));
    imaginary -= rows.count[t] * (std::atan2(im, re) - p * phase);
  }
  CHECK_NEAR(real, 0, 1e-11);
  CHECK_NEAR(imaginary, 0, 1e-11);
}

double integral(const Design& design, const double* counts, double ones, int threads) {
  const double step = 0.02;
  std::vector<Shell> shells;
  for (double w = step / 2; w < 12; w += step) shells.push_back({{w}, {1}, 1, 1e-11, 0, 1});
  double total = 0;
  for (const ShellSum& shell : integrate_shells(design, counts, {ones, 24, 3, 30, false},
                                                shells.data(), Index(shells.size()), threads)) {
    total += step * shell.values[0];
  }
  return total;
}

// max over w of -(copies softplus(x w) - ones x w + w^2 / 2), by ternary search.
double best_log_likelihood(double x, double copies, double ones) {
  const auto value = [&](double w) { return ones * x * w - copies * softplus(x * w) - w * w / 2; };
  double low = -20, high = 20;
  for (int round = 0; round < 200; ++round) {
    const double left = (2 * low + high) / 3, right = (low + 2 * high) / 3;
    value(left) < value(right) ? low = left : high = right;
  }
  return value(low);
}

void equal_rows_give_the_binomial_sum() {
  for (const double copies : {3.0, 40.0}) {
    const double x = 1 / std::sqrt(copies), metric = 1;
    double exact = 0, ways = 1;
    for (double k = 0; k <= copies; ways *= (copies - k) / (k + 1), ++k) {
      exact += ways * std::exp(best_log_likelihood(x, copies, k));
    }
    const Design design{&x, 1, {&metric, 1, false}};
    CHECK_NEAR(integral(design, &copies, 0, 1), exact, 1e-8);
    CHECK(integral(design, &copies, 0, 2) == integral(design, &copies, 0, 1));
  }
}

// With a feature of zeros, a slice is the largest binomial probability of its number of ones.
void a_slice_gives_the_binomial_term() {
  const double copies = 100, row[] = {0.1, 0}, metric[] = {0, 1};
  for (const double k : {1.0, 7.0, 50.0}) {
    const double log_ways = std::lgamma(101) - std::lgamma(k + 1) - std::lgamma(101 - k);
    const double log_fit = k * std::log(k / 100) + (100 - k) * std::log(1 - k / 100);
    CHECK_NEAR(integral({row, 1, {metric, 2, false}}, &copies, k, 1), std::exp(log_ways + log_fit),
               1e-8);
  }
}

}  // namespace

void run_tests() {
  the_kernel_matches_the_window();
  the_series_matches_the_log_of_the_product();
  equal_rows_give_the_binomial_sum();
  a_slice_gives_the_binomial_term();
}

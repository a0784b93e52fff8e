// Times the enumeration on one thread, beside the processor's measured peak of multiply-adds.
#include "methods/exact/enumerate.hpp"

#include <chrono>
#include <cstdio>
#include <numbers>
#include <random>
#include <vector>

#include "data/reduce.hpp"
#include "simd/pack.hpp"

using namespace shtarkov;

namespace {

template <class Work>
double best_nanoseconds(Work work) {
  double best = INFINITY;
  for (int repeat = 0; repeat < 7; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    best = std::min(best, took.count());
  }
  return best;
}

// Nanoseconds for one multiply-add of a pack, when enough independent ones are in flight.
double peak_nanoseconds() {
  constexpr int chains = 12, rounds = 2'000'000;
  volatile double opaque = 0.5;
  return best_nanoseconds([&] {
           const auto factor = broadcast<Pack<double>>(opaque);
           Pack<double> values[chains];
           for (auto& value : values) value = broadcast<Pack<double>>(opaque);
           for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
             for (auto& value : values) value = value * factor + factor;
           }
           for (auto& value : values) opaque = sum(value) / lanes<Pack<double>> / 2;
         }) /
         (double(chains) * rounds);
}

// The fewest multiply-adds of packs with which this algorithm can finish a labeling: for each row,
// one step in single precision, then the loss in double and the gradient in single.
double least_multiply_adds(int size, int d) {
  constexpr bool tabulated = pack_bytes == 64;
  const double step = 2 * d + (tabulated ? 5 : 6) + 1 + d * (d + 1) / 2.0;
  const double loss = d + (tabulated ? 7 : 10) + 1;
  return size * ((step + d) / lanes<Pack<float>> + loss / lanes<Pack<double>>);
}

std::vector<double> rows_in_ball(int size, int d) {
  std::mt19937_64 engine(1);
  std::normal_distribution<double> normal;
  std::vector<double> X;
  for (int t = 0; t < size; ++t) {
    // The first d coordinates of a point on the sphere in d + 2 dimensions are uniform in the ball.
    std::vector<double> point(d + 2);
    double square = 0;
    for (double& x : point) x = normal(engine), square += x * x;
    for (int j = 0; j < d; ++j) X.push_back(point[j] / std::sqrt(square));
  }
  return X;
}

}  // namespace

int main() {
  constexpr int size = 20, shard_bits = 4;
  constexpr double epsilon = 0.05;
  const double peak = peak_nanoseconds();
  std::printf("Peak: %.1f GFLOP/s in double precision.\n\n", 2 * lanes<Pack<double>> / peak);
  std::printf("| d | log S | ns a labeling | ns at the peak | share of the peak |\n");
  std::printf("| --- | --- | --- | --- | --- |\n");
  for (int d : {1, 2, 3, 5, 8, 16}) {
    const Reduction reduced = reduce({rows_in_ball(size, d).data(), size, d}, false, 1);
    std::vector<double> metric;
    for (double scale : reduced.scales) metric.push_back(2 * epsilon / (scale * scale));
    const Enumeration enumeration{
        {reduced.rows.data(), size, {metric.data(), d, false}}, shard_bits, 9e-10};
    std::vector<TermSum> sums(1 << shard_bits);
    const double each =
        best_nanoseconds([&] { enumerate(enumeration, 0, Index(sums.size()), 1, sums.data()); }) /
        (1 << (size - 1));
    double total = 0;
    for (const TermSum& shard : sums) total += 2 * shard.sum;
    const double least = least_multiply_adds(size, d) * peak;
    std::printf("| %d | %.9f | %.1f | %.1f | %.0f%% |\n", d, std::log(total), each, least,
                100 * least / each);
  }
}

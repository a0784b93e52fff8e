#include "methods/sample/sample.hpp"

#include <cmath>
#include <vector>

#include "methods/sample/labeling_fit.hpp"
#include "methods/sample/lane_sample.hpp"
#include "methods/sample/perfect.hpp"
#include "tests/support/check.hpp"

using namespace shtarkov;
using namespace shtarkov::sampling;

namespace {

// Two coins, each tossed four times. With unbounded weights each has the sum 103/32. Of that, 2 is
// from the constant labelings; 27/64 from each of one and three ones; and 3/8 from two.
const double coins[] = {.5, 0, 0, .5}, tosses[] = {4, 4}, unbounded[] = {0, 0};
const Design design{coins, 2, {unbounded, 2, false}, tosses};
constexpr Index shards = 8, shard_records = 1024;

// The prior is lopsided on purpose: the mean must not depend on it.
std::vector<double> component(double scale, double base_share, double positives = -1) {
  static const double precision[] = {0.002, 0.05};
  return build_component(design, {coins, unbounded, precision, scale, 1, base_share, positives});
}

Sampling sampling_of(std::vector<const double*> components, Effort effort) {
  static const double one[] = {1}, two[] = {0.7, 0.3}, levels[] = {INFINITY, INFINITY};
  const std::span<const double> shares(components.size() == 1 ? one : two, components.size());
  return {design, components, shares, {levels, shares.size()}, one, effort, Counted::none, -1,
          1e-4,   1,          0,      shard_records,           1};
}

template <class Given>
void check_mean(const Given& sampling, double expected) {
  std::vector<double> records(2 * shards * shard_records);
  if constexpr (std::is_same_v<Given, LaneSampling>) {
    draw_in_lanes(sampling, false, 0, shards, 2, records.data());
  } else {
    draw_records(sampling, false, 0, shards, 2, records.data());
  }
  double first = 0, second = 0;
  for (std::size_t i = 0; i < records.size(); i += 2) {
    const double excess = std::exp(records[i]) / expected - 1;
    first += excess, second += excess * excess;
  }
  const double count = shards * shard_records, standard_error = std::sqrt(second) / count;
  CHECK(standard_error < 0.03);
  CHECK_NEAR(first / count, 0, 4 * standard_error);
}

void every_prior_and_effort_is_unbiased() {
  const double both = 103.0 / 32 * 103 / 32;
  const auto narrow = component(4, 3), wide = component(INFINITY, 0.3), aimed = component(5, 1, 2);
  check_mean(sampling_of({narrow.data()}, {1, 1, false, 2, 0, false}), both);
  check_mean(sampling_of({wide.data()}, {3, 1, true, 1, 16, true}), both);
  Sampling mixture = sampling_of({narrow.data(), wide.data()}, {2, 1, true, 3, 8, false});
  check_mean(mixture, both);
  const double log_levels[] = {INFINITY, -std::log(both)};
  mixture.log_levels = log_levels;
  check_mean(mixture, both);
  mixture.counted = Counted::constant;
  check_mean(mixture, both - 2);
  Sampling slice = sampling_of({aimed.data(), wide.data()}, {2, 3, true, 3, 0, false});
  slice.positives = 2;
  check_mean(slice, 2 * 3.0 / 8 + 27.0 / 64 * 27 / 64);
}

// A coin with one kind of outcome has its maximum at infinity, so many of these are refitted.
void draws_in_lanes_are_unbiased() {
  static const double precision[] = {0.02, 0.05}, influences[] = {3, 1}, one[] = {1};
  const double both = 103.0 / 32 * 103 / 32;
  LaneSampling sampling{
      design, precision, influences,    2, 3, 0, 2, 2, 0, one, Counted::none, 1e-3,
      1,      0,         shard_records, 1};
  check_mean(sampling, both);
  sampling.sweeps = 2, sampling.counted = Counted::constant;
  check_mean(sampling, both - 2);
}

void a_shard_depends_on_its_index_alone() {
  const auto prior = component(4, 1);
  Sampling sampling = sampling_of({prior.data()}, {2, 1, true, 4, 8, true});
  sampling.shard_records = 1, sampling.record_draws = 20;
  double together[6], alone[2];
  draw_records(sampling, false, 0, 3, 2, together);
  draw_records(sampling, false, 2, 1, 1, alone);
  CHECK(alone[0] == together[4] && alone[0] != together[2]);
}

// Sizes that end part of the way through a pack, a tile and a run of gathered rows.
void the_kernels_match_plain_sums() {
  constexpr int size = 1043, d = 11;
  Random<double> random(0, 0);
  std::vector<double> entries(size * d);
  for (double& entry : entries) entry = random.normal();
  const Columns columns({entries.data(), size, d});
  Gram gram(columns);
  for (int t = 0; t < size; ++t) gram.weights.at(t) = t % 5 ? random.uniform() : 0;
  gram.compute();
  Gram single(columns, true);
  single.weights = gram.weights;
  single.compute();
  Root factored(d), rotated(d);
  CHECK(factored.factor(gram.upper, Matrix(d, d), 1, 0, 1e-10));
  rotated.rotate_in(gram, Root(d), 1, 0);
  const Matrix square = rotated.square();
  for (int i = 0; i < d; ++i) {
    for (int j = i; j < d; ++j) {
      double plain = 0;
      for (int t = 0; t < size; ++t)
        plain += gram.weights.at(t) * entries[t * d + i] * entries[t * d + j];
      CHECK_NEAR(gram.upper.at(i, j), plain, 1e-10);
      CHECK_NEAR(single.upper.at(i, j), plain, 3e-4);
      CHECK_NEAR(square.at(i, j), plain, 1e-10);
      CHECK_NEAR(factored.entries.at(i, j), rotated.entries.at(i, j), 1e-11);
    }
  }
  Vector forms(size), x(d);
  factored.inverse_forms(columns, forms);
  CHECK_NEAR(dot(forms, gram.weights), d, 1e-11);
  columns.copy_row(size - 1, x);
  factored.solve_transposed(x);
  factored.solve(x);
  CHECK_NEAR(dot(x, Vector(d, &entries[(size - 1) * d])), forms.at(size - 1), 1e-14);
}

void a_fit_is_certified_where_one_weight_is_infinite() {
  const Columns columns(design);
  Labels labels(columns);
  labels.ones.at(0) = 1, labels.ones.at(1) = 4;
  Gram gram(columns);
  LabelingFit fit(labels, gram, 1e-13);
  const Minimum minimum = fit.penalized({Precision(Root(2)), Vector(2)}, 1, 1e-6);
  CHECK(minimum.error <= 1e-6);
  CHECK_NEAR(minimum.value, std::log(256.0 / 27), minimum.error);
}

void the_square_has_fourteen_separable_labelings() {
  const double square[] = {1, 0, 0, 1, 0, 1, 1, 1, 0, 1, 1, 1};
  const std::vector<double> balanced = balance_rows({square, 4, 3});
  const Arrangement rows{{balanced.data(), 4, 4}, {square, 4, 3}, false};
  CHECK(count_separable(rows) == 14);
  // With one corner repeated, the boundary may pass through it: 6 labelings of the others, of
  // sum 1/2 each.
  const double mixed_sums[] = {0.5, 0, 0, 0}, mixed_law[] = {0.5, 0.5, 0, 0};
  double record[perfect_record_size];
  count_perfect({rows, mixed_sums, mixed_law, false, 1, 0, 1, 20000}, 0, 1, 1, record);
  CHECK_NEAR(std::exp(record[0]), 14 + 3, 0.4);
}

}  // namespace

void run_tests() {
  every_prior_and_effort_is_unbiased();
  draws_in_lanes_are_unbiased();
  a_shard_depends_on_its_index_alone();
  the_kernels_match_plain_sums();
  a_fit_is_certified_where_one_weight_is_infinite();
  the_square_has_fourteen_separable_labelings();
}

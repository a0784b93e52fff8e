#include <cmath>
#include <vector>

#include "data/reduce.hpp"
#include "methods/exact/count.hpp"
#include "methods/exact/enumerate.hpp"
#include "tests/support/check.hpp"

using namespace shtarkov;

namespace {

constexpr double coin_2 = 2.5, coin_4 = 103.0 / 32, coin_8 = 556403.0 / 131072;

// Three cells of 2, 4 and 8 rows, in columns of unlike scale, one of them repeated.
void enumeration_multiplies_independent_coins() {
  std::vector<double> X;
  for (int t = 0; t < 14; ++t) {
    X.insert(X.end(), {1e9, t < 2 ? 1e-9 : 0, t < 6 ? 3.0 : 0, t < 6 ? 6.0 : 0});
  }
  const Reduction reduced = reduce({X.data(), 14, 4}, false, 1);
  CHECK(reduced.rank == 3);
  const double free[3] = {};
  std::vector<TermSum> sums(4);
  std::vector<double> terms(1 << 13);
  enumerate({{reduced.rows.data(), 14, {free, 3, false}}, 2, 1e-9}, 0, 4, 2, sums.data(),
            terms.data());
  double total = 0, error = 0;
  for (const TermSum& shard : sums) total += 2 * shard.sum, error += 2 * shard.error;
  CHECK_NEAR(total, coin_2 * coin_4 * coin_8, error + 1e-12);
  CHECK(error < 1e-9 * total);
  CHECK_NEAR(terms[1], 0.25, 1e-9);
}

void tables_hold_the_number_of_labelings() {
  // (1 + x)^2 (1 + x / y) (1 + y)^3
  const std::int64_t steps[] = {1, 0, 1, -1, 0, 1};
  const double counts[] = {2, 1, 3};
  const CountTables tables({steps, counts, 3, 2});
  CHECK(tables.extent(0) == 4 && tables.extent(1) == 5);
  std::vector<double> first, second;
  const double* table = tables.build(0, nullptr, first);
  const double* slice = tables.build(1, table + tables.slice_size(0), second);
  const double expected[] = {1, 5, 9, 7, 2};  // (1/y + 2) (1 + y)^3
  for (int k = 0; k < 5; ++k) CHECK(slice[k] == expected[k]);
}

void counting_gives_the_coin() {
  const std::int64_t step = 1;
  const double count = 8, row = 1 / std::sqrt(count), free = 0, spread = 1;
  const Lattice lattice{&step, &count, 1, 1};
  std::vector<double> storage;
  const double* table = CountTables(lattice).build(0, nullptr, storage);
  TermSum sum;
  count_labelings({{&row, 1, {&free, 1, false}, &count}, lattice, &spread, table, 5, 1e-10, 0}, 0,
                  1, 1, &sum);
  CHECK_NEAR(sum.sum, coin_8, sum.error + 1e-13);
}

}  // namespace

void run_tests() {
  enumeration_multiplies_independent_coins();
  tables_hold_the_number_of_labelings();
  counting_gives_the_coin();
}

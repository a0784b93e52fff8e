#include "methods/sample/general_position.hpp"

#include "methods/sample/products.hpp"
#include "simd/random.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;

// Fills one lane of `basis` with d - 1 different rows, and last a random vector.
void pick_set(const Rows<double>& rows, Random<double> random, int lane, std::vector<V>& basis) {
  const int d = rows.columns;
  std::vector<Index> picked;
  while (std::ssize(picked) < d - 1) {
    const Index t = Index(random.bits() % std::uint64_t(rows.size));
    if (std::ranges::find(picked, t) == picked.end()) picked.push_back(t);
  }
  for (int i = 0; i < d; ++i) {
    for (int j = 0; j < d; ++j) {
      basis[i * d + j][lane] = i < d - 1 ? rows.entries[picked[i] * d + j] : random.normal();
    }
  }
}

// Gram-Schmidt, run twice so that the result is orthogonal to rounding. Returns the least length
// that was left of any vector but the last.
V orthonormalize(std::vector<V>& basis, int d) {
  V least = broadcast<V>(1);
  for (int i = 0; i < d; ++i) {
    V* vector = &basis[i * d];
    for (int k = 0; k < 2 * i; ++k) {
      const V* earlier = &basis[k % i * d];
      const V along = std::inner_product(vector, vector + d, earlier, V{});
      for (int j = 0; j < d; ++j) vector[j] -= along * earlier[j];
    }
    const V length = sqrt(std::inner_product(vector, vector + d, vector, V{})) + negligible<V>;
    const V scale = 1 / length;
    for (int j = 0; j < d; ++j) vector[j] *= scale;
    if (i < d - 1) least = min(least, length);
  }
  return least;
}

}  // namespace

void count_degenerate(const PositionTest& test, Index first, Index count, int threads,
                      double* counts) {
  const int d = test.dimension;
  const Rows<double> rows{test.rows, test.size, d};
  const V one = broadcast<V>(1);
  parallel_for(count, threads, [&](Index shard) {
    std::vector<V> basis(Index(d) * d);
    V degenerate{};
    for (int set = 0; set < sets_per_shard; set += lanes<V>) {
      const std::uint64_t stream = test.first_stream + (first + shard) * sets_per_shard + set;
      for (int lane = 0; lane < lanes<V>; ++lane)
        pick_set(rows, {test.seed, stream + lane}, lane, basis);
      const V least = orthonormalize(basis, d);
      V in_span{};
      for_each_block<V>(rows, [&](Index start, int size) {
        for_each_product(rows, start, size, &basis[(d - 1) * d], [&](Index, V height) {
          in_span += select(abs(height) <= test.closeness, one, V{});
        });
      });
      degenerate += select((least <= test.closeness) | (in_span >= d), one, V{});
    }
    counts[shard] = sum(degenerate);
  });
}

}  // namespace shtarkov

// A random test of whether rows are in general position, where Cover's count of the separable
// labelings is exact.
#pragma once

#include <cstdint>

#include "data/design.hpp"

namespace shtarkov {

// A set of d - 1 rows is degenerate if it is dependent, or if its span holds a further row: to
// within `closeness`, as the sine of an angle.
struct PositionTest {
  const double* rows;  // row-major, of unit length; at least d of them
  Index size;
  int dimension;
  double closeness;
  std::uint64_t seed;
  std::uint64_t first_stream;
};

inline constexpr int sets_per_shard = 64;

// For each of `count` shards from `first`, how many of its random sets are degenerate.
void count_degenerate(const PositionTest& test, Index first, Index count, int threads,
                      double* counts);

}  // namespace shtarkov

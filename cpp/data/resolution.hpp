// Whether a basis, which rounds at each column's largest entries, resolves its small ones.
#pragma once

#include <vector>

#include "data/design.hpp"

namespace shtarkov {

struct Scales {
  // The columns whose range is far beyond their usual gaps, as with a missing-value code.
  std::vector<int> split_columns;
  bool tiny_rows = false;       // some row is under the rounding of sums over the others
  bool hidden_entries = false;  // some nonzero entry is under the rounding of its column's largest
  bool near_ties = false;       // a column of few values has two that are very close
};

Scales find_scales(const Rows<double>& X, bool intercept);

}  // namespace shtarkov

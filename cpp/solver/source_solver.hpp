// Solves, on the caller's own columns, the labelings that the orthonormal basis cannot certify.
//
// The basis mixes columns, and so loses a small entry beside a large one. Newton's method on the
// columns as given does not mind their scales. Where double precision fails there too, as it does
// for near ties and nearly redundant columns, the solve is repeated in twice that precision.
#pragma once

#include <memory>

#include "data/design.hpp"

namespace shtarkov {

class SourceSolver {
 public:
  SourceSolver(const Design& design, double tolerance, double largest_rounding);
  ~SourceSolver();

  // `labels` has `count` labelings side by side in each row. Solves again those whose error is
  // above the tolerance plus the largest rounding.
  void refine(const double* labels, int count, double* objectives, double* errors);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shtarkov

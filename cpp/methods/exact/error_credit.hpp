// Only the mean error counts, so solves that end inside the tolerance leave credit for others. That
// spares a pack from waiting on its slowest lane.
#pragma once

#include <algorithm>

#include "simd/math.hpp"

namespace shtarkov {

template <class Solver>
class ErrorCredit {
  using Doubles = typename Solver::Doubles;

 public:
  // With `strict`, every term is within the tolerance.
  ErrorCredit(double tolerance, bool strict)
      : tolerance_(tolerance), budget_(budget_share * tolerance), strict_(strict) {}

  // By how much the next solve may miss the tolerance.
  double looseness() const {
    return std::clamp(4 * credit_ / (last_sum_ * budget_), 1.0, most_looseness);
  }

  void add_exact(double terms) { credit_ += terms * budget_; }

  // Ends a solve as cheaply as the credit allows. Lanes have a `weight` of 1, or 0 if they repeat.
  SHTARKOV_INLINE typename Solver::Term settle(Solver& solver,
                                               Doubles weight = broadcast<Doubles>(1)) {
    auto [term, bound] = solver.settle();
    double earned = sum(weight * term * (budget_ - bound));
    if (strict_ ? !all(bound <= tolerance_) : !(credit_ + earned >= 0)) {
      const auto minimum = solver.finish();
      term = exp(-minimum.objective);
      bound = minimum.error;
      earned = std::max(0.0, sum(weight * term * (budget_ - bound)));
    }
    credit_ += earned;
    if (settled_++ % 4 == 0) last_sum_ = sum(term);
    return {weight * term, bound};
  }

 private:
  // The rest of the tolerance is left for the solves that go on in double precision.
  static constexpr double budget_share = 0.7;
  static constexpr double most_looseness = 300;  // more saves no further Newton step

  double tolerance_, budget_, credit_ = 0, last_sum_ = 1;
  bool strict_;
  unsigned settled_ = 0;
};

}  // namespace shtarkov

// Starts for the many restricted fits of one table, found together, one in each lane.
//
// An evaluation of Firth's loss costs T d^2. With the variances a_t and the matrix K held at their
// values at the mode it costs T d, and the result agrees with the loss to second order. Gradient
// steps on that model, in single precision, usually end so near that one true evaluation finishes
// the fit.
#pragma once

#include <span>

#include "loss/firth.hpp"

namespace shtarkov {

// A fit with normal . w held: at zero for a test, or on one side at the end of an interval.
struct Target {
  Vector normal;  // of length 1
  int side;       // -1 or +1, or 0 for a test
  Vector start{};
};

class StartFinder {
 public:
  static constexpr int together = lanes<Pack<float>>;

  // `loss` was last evaluated at the mode, where the information is about the identity.
  StartFinder(const FirthLoss& loss, const Vector& mode);

  // Sets the starts of at most `together` targets. An interval ends at a rise of quantile^2 / 2.
  void find(std::span<Target> targets, double quantile) const;

 private:
  using V = Pack<float>;
  struct Row {
    float margin, count, half_variance, curvature;
  };

  V evaluate(const std::vector<V>& move, std::vector<V>& gradient) const;

  int d_;
  Vector mode_;
  std::vector<float> entries_, half_trace_;  // row-major
  std::vector<Row> rows_;
};

}  // namespace shtarkov

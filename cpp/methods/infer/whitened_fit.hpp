// A point, the rows whitened there, and the loss on those rows.
#pragma once

#include <memory>
#include <optional>

#include "methods/infer/restricted.hpp"

namespace shtarkov {

struct WhitenedFit {
  WhitenedRows rows;
  FirthLoss loss;
  ProfilePoint point;

  // `start` is for the standardized columns.
  WhitenedFit(const Dataset& data, bool penalized, Vector start);
  WhitenedFit(const WhitenedFit&) = delete;

  // What to take off a value of the loss, for a scale that does not depend on the coordinates.
  double offset() const {
    return loss.shift() + loss.penalized() * rows.log_determinant_shift() / 2;
  }
  double objective() const { return point.converged ? point.value - offset() : INFINITY; }
  std::vector<Vector> normals(const std::vector<int>& coefficients) const;

  void whiten();
  // Minimizes with the first of some coefficients at `value`, and the rest at zero. Gives up at
  // once if the objective starts above `ceiling`.
  void minimize(const std::vector<int>& fixed, double value, double tolerance, double ceiling);
};

}  // namespace shtarkov

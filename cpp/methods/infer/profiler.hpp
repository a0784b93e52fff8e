// The tests and interval ends round one fit, on one thread, each by a direct solve. What cannot be
// found is NaN. With Firth's penalty, so is whatever might not lie on the mode's branch.
#pragma once

#include "methods/infer/whitened_fit.hpp"

namespace shtarkov {

class Profiler {
 public:
  // The rise of the objective is measured from `least`.
  Profiler(const Dataset& data, const WhitenedFit& fit, double least);

  // Twice the rise, with some coefficients at zero.
  double statistic(const std::vector<int>& zeros, Vector start);

  // The value of a coefficient at which the root of twice the rise is `quantile`. It lies on one
  // `side` (+1 or -1) of the fit, and near `start`.
  double end(int coefficient, int side, double quantile, const Vector& start);
  // The same where the loss has no minimum, and falls as the coefficient goes to the other side.
  double only_end(int coefficient, int side, double quantile);

 private:
  double find_end(int coefficient, int side, double quantile, bool has_mode, Vector start);
  double rise(const WhitenedFit& fit, const ProfilePoint& point) const;
  Restricted restricted_to(std::vector<Vector> normals);
  double rise_in_own_coordinates(const std::vector<int>& fixed, double value, Vector& start,
                                 double most);

  const Dataset& data_;
  const WhitenedFit& fit_;
  FirthLoss loss_;
  double least_;
};

}  // namespace shtarkov

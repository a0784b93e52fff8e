// The least value of a FirthLoss while some linear forms of w are held fixed.
#pragma once

#include "loss/firth.hpp"
#include "methods/infer/profile_point.hpp"
#include "solver/newton.hpp"

namespace shtarkov {

// A start this far above the minimum has saturated rows on the wrong side. Newton's method is slow
// there, and may not get out.
inline constexpr double highest_start = 50;

// It is also the Loss that Newton's method sees. Its argument is projected along the normals, and
// its Hessian is made positive definite.
class Restricted {
 public:
  // The normals need only be independent.
  Restricted(FirthLoss& loss, std::vector<Vector> normals);

  // Minimizes from `start`, to within `tolerance`, with first normal . w = `held` and the other
  // forms at zero. A start at which the loss is not below `ceiling` is given up at once.
  ProfilePoint minimize(const Vector& start, double held, double tolerance,
                        double ceiling = FirthLoss::undefined);
  // From here on, also gives up at any point whose leverages are not within `distance` of these.
  void stay_near(const RowTermsAt& rows, double distance) { near_ = &rows, reach_ = distance; }
  // Fills in the derivatives of the last minimum.
  void differentiate(ProfilePoint& point);

  double evaluate(const double* v, double* gradient, double* hessian);
  double self_concordance() const { return loss_.self_concordance(); }
  double null_loss() const { return FirthLoss::undefined / 2; }

 private:
  Vector point_of(const double* v) const;
  void project_hessian(double* hessian) const;
  bool is_positive_definite(const double* hessian);

  FirthLoss& loss_;
  int d_;
  HeldForms forms_;
  const RowTermsAt* near_ = nullptr;
  bool has_strayed_ = false;
  double reach_ = 0, held_ = 0, ceiling_ = 0, least_value_ = 0;
  Vector at_, gradient_, hessian_;  // of the last evaluation, before projection
  Factor<double> trial_;
  Newton<double> newton_;
};

}  // namespace shtarkov

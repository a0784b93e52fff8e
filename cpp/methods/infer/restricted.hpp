// The least value of a FirthLoss while some linear forms of w are held fixed.
#pragma once

#include "loss/firth.hpp"
#include "solver/newton.hpp"

namespace shtarkov {

// A minimum this far below another is a different one.
inline constexpr double clearly_lower = 1e-6;

// A start this far above the minimum has saturated rows on the wrong side. Newton's method is slow
// there, and may not get out.
inline constexpr double highest_start = 50;

// A point of the profile along the first form, and its first two derivatives there.
struct ProfilePoint {
  Vector w;
  double value;  // with the loss's shift; only an upper bound if it has not converged
  bool converged;
  double slope = 0, curvature = 0;
  Vector tangent{};  // of w
};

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
  // Looks for a lower minimum than the last, and if it finds one, moves there and returns true.
  bool improve(ProfilePoint& point, double tolerance);
  // The same, and on small tables it goes on to starts scattered round the minimum.
  bool improve_widely(ProfilePoint& point, double tolerance);
  // Fills in the derivatives of the last minimum.
  void differentiate(ProfilePoint& point);

  double evaluate(const double* v, double* gradient, double* hessian);
  double self_concordance() const { return loss_.self_concordance(); }
  double null_loss() const { return FirthLoss::undefined / 2; }

 private:
  Vector projected(Vector v) const;
  Vector scattered(const Vector& w, int number);
  Vector point_of(const double* v) const;
  void project_hessian(double* hessian) const;
  bool is_positive_definite(const double* hessian);

  FirthLoss& loss_;
  int d_;
  std::vector<Vector> normals_;  // orthonormal
  double held_ = 0, ceiling_ = 0, least_value_ = 0;
  Vector at_, gradient_, hessian_;  // of the last evaluation, before projection
  Factor<double> trial_;
  Newton<double> newton_;
};

}  // namespace shtarkov

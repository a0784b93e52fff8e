#include "methods/infer/restricted.hpp"

#include "methods/infer/leverages.hpp"

namespace shtarkov {
namespace {

// The penalty's Hessian may be some evaluations old. This is more than it is then off by, unless
// the solve is slow enough to renew it.
constexpr double stale_hessian_error = 0.1;
// Where the Hessian is indefinite, multiples of the information in this range are added until it is
// not.
constexpr double least_damping = 0.3, most_damping = 10;

}  // namespace

Restricted::Restricted(FirthLoss& loss, std::vector<Vector> normals)
    : loss_(loss),
      d_(loss.rows().dimension()),
      forms_(std::move(normals)),
      gradient_(d_),
      hessian_(packed(d_)),
      trial_(d_),
      newton_({Vector(d_).data(), d_, false}) {}

ProfilePoint Restricted::minimize(const Vector& start, double held, double tolerance,
                                  double ceiling) {
  ceiling_ = ceiling;
  held_ = held;
  least_value_ = INFINITY;
  has_strayed_ = false;
  std::ranges::copy(forms_.projected(start), newton_.w.begin());
  const auto result =
      newton_.solve(*this, {.tolerance = tolerance,
                            .relative_tolerance = tolerance * 1e-12,
                            .hessian_error = loss_.penalized() * stale_hessian_error});

  const bool converged =
      result.converged && !has_strayed_ && least_value_ < ceiling && result.decrease >= 0;
  return {point_of(newton_.w.data()), converged ? result.objective : least_value_, converged};
}

void Restricted::differentiate(ProfilePoint& point) {
  point.differentiate(forms_, forms_.first(), at_, gradient_, hessian_, newton_.factor);
}

double Restricted::evaluate(const double* v, double* gradient, double* hessian) {
  at_ = point_of(v);
  const double value = loss_.evaluate(at_.data(), gradient_.data(), hessian_.data());
  std::ranges::copy(forms_.projected(gradient_), gradient);
  least_value_ = std::min(least_value_, value);
  has_strayed_ |= near_ && !(value < FirthLoss::undefined &&
                             leverage_distance(*near_, loss_.row_terms()) <= reach_);
  if (has_strayed_ || !(least_value_ < ceiling_))
    std::fill_n(gradient, d_, 0);  // which ends the solve
  const Vector& information = loss_.information();
  if (!hessian) return value;
  project_hessian(hessian);
  for (double damping = least_damping; loss_.penalized() && !is_positive_definite(hessian);
       damping *= 2) {
    if (damping > most_damping) std::ranges::fill(hessian_, 0);
    add_multiple(damping, information.data(), hessian_.data(), packed(d_));
    project_hessian(hessian);
    if (damping > most_damping) break;
  }
  return value;
}

Vector Restricted::point_of(const double* v) const {
  Vector w = forms_.projected(Vector(v, v + d_));
  return held_ == 0 ? w : plus_multiple(std::move(w), held_, forms_.first());
}

void Restricted::project_hessian(double* hessian) const {
  std::ranges::copy(hessian_, hessian);
  forms_.project(hessian, loss_.information(), d_);
}

bool Restricted::is_positive_definite(const double* hessian) {
  // In whitened coordinates it is usually near the identity, which proves it with no factorization.
  double squares = 2 * dot(hessian, hessian, packed(d_));
  for (int j = 0; j < d_; ++j) {
    const double diagonal = hessian[packed(j, j)];
    squares += 1 - diagonal * (2 + diagonal);
  }
  if (squares < 1) return true;
  std::copy_n(hessian, packed(d_), trial_.entries.begin());
  return decompose_if_positive(trial_, d_);
}

}  // namespace shtarkov

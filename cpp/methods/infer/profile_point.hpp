// A point of a profile, and the step from it to the end of an interval.
#pragma once

#include "methods/infer/held_forms.hpp"

namespace shtarkov {

// Bounds the error of the objective. An end is off by half as many standard errors.
inline constexpr double profile_tolerance = 5e-7;
// A minimum this far below another is a different one.
inline constexpr double clearly_lower = 1e-6;

// The derivatives are in the distance along the direction in which the held forms move.
struct ProfilePoint {
  Vector w;
  double value;  // with the loss's shift; only an upper bound if it has not converged
  bool converged;
  double slope = 0, curvature = 0;
  Vector tangent{};  // of w

  // From the loss's derivatives at a point `near` w, and the factor of their projected Hessian.
  void differentiate(const HeldForms& forms, const Vector& direction, const Vector& near,
                     const Vector& gradient, const Vector& hessian, const Factor<double>& factor) {
    const Vector column = symmetric_product(hessian.data(), direction);
    slope = dot(direction, gradient) + dot(column, plus_multiple(w, -1, near));
    Vector response = forms.projected(column);
    curvature = dot(direction, column) - factor.solve(response.data());
    tangent = plus_multiple(direction, -1, forms.projected(std::move(response)));
  }
};

inline double root_of(double rise) { return std::sqrt(2 * std::max(rise, 0.0)); }

// Halley's step towards root = quantile.
struct EndStep {
  double change;
  bool is_last;  // it is of third order, and so needs no check

  EndStep(const ProfilePoint& point, double root, double quantile) {
    constexpr double near = 1e-3;
    const double slope = point.slope / root, newton = (quantile - root) / slope;
    const double bend = newton * (point.curvature - slope * slope) / (2 * point.slope);
    change = std::abs(bend) < 0.5 ? newton / (1 + bend) : newton;
    is_last = std::abs(quantile - root) < near * std::min(quantile, 1.0) && std::abs(bend) < near;
  }
};

}  // namespace shtarkov

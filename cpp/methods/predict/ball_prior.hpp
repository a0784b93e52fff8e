// The prior of a grid whose rivals lie in a ball: Jeffreys' inside, and a thin shell just outside.
//
// The shell serves the labelings whose best fit is on the sphere. Its place, width and height make
// the worst regret least for a normal law with a bounded mean, in one to four dimensions and at any
// radius. The regret there is within 0.1 nats of log S.
#pragma once

#include "linalg/small.hpp"

namespace shtarkov {

template <int D>
class BallPrior {
  using Point = small::Vector<D>;

 public:
  struct Local {
    double log_falloff;  // zero up to the shell
    double bump;         // the factor by which the shell raises the prior
    small::Symmetric<D> resolution;
  };

  // To be added to the Hessian's diagonal. Where the rows have no curvature, as under a large
  // intercept, it keeps the shell near the ball.
  Point least_curvature;

  // `deviation` is about that of one weight, given all rows.
  BallPrior(const double* metric, double deviation) {
    for (int j = 0; j < D; ++j) {
      metric_[j] = metric[j];
      const double root = std::sqrt(metric[j]),
                   steps = steps_in_radius * root / (1 + deviation * root);
      least_resolution_[j] = steps * steps;
      least_curvature[j] = metric[j] / (1 + 4 * deviation * deviation * metric[j]);
    }
  }

  // The nearest point of the ball, by Newton's method on the reciprocal of the norm.
  Point nearest(const Point& w) const {
    for (double multiplier = 0;;) {
      Point point;
      double square = 0, rate = 0;
      for (int j = 0; j < D; ++j) {
        const double shrink = 1 / (1 + multiplier * metric_[j]);
        point[j] = shrink * w[j];
        square += metric_[j] * point[j] * point[j];
        rate += metric_[j] * point[j] * point[j] * metric_[j] * shrink;
      }
      if (!(square > 1 + 1e-9)) return point;
      multiplier += square * (std::sqrt(square) - 1) / rate;
    }
  }

  // `whiten` is for the Hessian at the nearest point.
  Local at(const Point& w, const Point& nearest, const small::Whitening<D>& whiten) const {
    Point normal;
    double square = 0, beyond = 0;
    for (int j = 0; j < D; ++j) {
      normal[j] = metric_[j] * nearest[j];
      square += normal[j] * nearest[j];
      beyond += normal[j] * (w[j] - nearest[j]);
    }
    // The distance from the shell is in standard deviations, and negative inside it.
    const double variance = small::squared_norm(whiten(normal)) + 1e-100;
    const double distance = (beyond + (square - 1) / 2) / std::sqrt(variance) - shell_place;
    const double exponent = -distance * distance / (2 * shell_width * shell_width);
    Local local{0, 1 + shell_height, {}};
    double step_squared = shell_width * shell_width;
    if (distance < 0) {
      local.bump = 1 + shell_height * std::exp(std::max(exponent, -40.0));
      step_squared += distance * distance / (steps_to_shell * steps_to_shell);
    } else {
      local.log_falloff = exponent;
    }
    small::add_outer<D>(local.resolution, 1 / (variance * step_squared), normal);
    for (int j = 0; j < D; ++j) local.resolution[packed(j, j)] += least_resolution_[j];
    return local;
  }

 private:
  static constexpr double shell_place = 0.36, shell_width = 0.3, shell_height = 1.2;
  // A grid of unit spacing takes at least this many steps over those lengths.
  static constexpr double steps_in_radius = 3, steps_to_shell = 2.5;

  Point metric_, least_resolution_;
};

}  // namespace shtarkov

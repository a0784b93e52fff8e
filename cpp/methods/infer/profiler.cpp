#include "methods/infer/profiler.hpp"

namespace shtarkov {
namespace {

constexpr double missing = std::numeric_limits<double>::quiet_NaN();
// Bounds the error of the objective. An end is off by half as many standard errors.
constexpr double tolerance = 5e-7;
// An end within this of its quantile is finished by one step of third order. Where the profile is
// too steep for that, a bracket of the narrowest relative width ends the search.
constexpr double near_quantile = 1e-3, narrowest_bracket = 1e-9;
// A fit that fails within this many standard errors of one that succeeded needs other coordinates.
constexpr double short_step = 1e-3;
constexpr int most_points = 400;

double root_of(double rise) { return std::sqrt(2 * std::max(rise, 0.0)); }

// Halley's step towards root = quantile, and the share of it that is of second order.
std::pair<double, double> halley_step(const ProfilePoint& point, double root, double quantile) {
  const double slope = point.slope / root, newton = (quantile - root) / slope;
  const double bend = newton * (point.curvature - slope * slope) / (2 * point.slope);
  return {std::abs(bend) < 0.5 ? newton / (1 + bend) : newton, std::abs(bend)};
}

}  // namespace

Profiler::Profiler(const Dataset& data, const WhitenedFit& fit, double least)
    : data_(data), fit_(fit), loss_(fit.rows, fit.loss.penalized()), least_(least) {}

double Profiler::statistic(const std::vector<int>& zeros, Vector& start) {
  loss_.penalty_hessian = fit_.loss.penalty_hessian;
  // No start should be much worse than w = 0.
  const double ceiling =
      least_ + fit_.offset() + highest_start + data_.total_count() * std::numbers::ln2;
  Restricted restricted(loss_, fit_.normals(zeros));
  ProfilePoint point = restricted.minimize(start, 0, tolerance, ceiling);
  restricted.improve_widely(point, tolerance);
  start = point.converged ? point.w : Vector(start.size());
  const double above =
      point.converged ? rise(fit_, point) : rise_in_own_coordinates(zeros, 0, start, INFINITY);
  return 2 * std::max(above, 0.0);
}

double Profiler::end(int coefficient, int side, double quantile, const Vector& inside,
                     const Vector& start) {
  return find_end(coefficient, side, quantile, true, inside, start);
}

double Profiler::only_end(int coefficient, int side, double quantile) {
  return find_end(coefficient, side, quantile, false, fit_.point.w, fit_.point.w);
}

// Follows the path of restricted minima from the anchor, by Halley's method within a bracket. The
// anchor is the last point solved; with a mode, the last one inside, which keeps the path on its
// branch.
double Profiler::find_end(int coefficient, int side, double quantile, bool has_mode, Vector anchor,
                          Vector start) {
  loss_.penalty_hessian = fit_.loss.penalty_hessian;
  const auto [normal, scale] = fit_.rows.coefficient(coefficient);
  Restricted restricted(loss_, {normal});
  const double origin = dot(normal, anchor);
  const double most_rise = quantile * quantile + highest_start + (has_mode ? 0 : INFINITY);
  const double ceiling = std::min(least_ + fit_.offset() + most_rise, FirthLoss::undefined);
  double inside = has_mode ? origin : -side * INFINITY, outside = side * INFINITY;
  double held = dot(normal, start), anchor_held = origin, reach = INFINITY;
  Vector tangent = normal;
  const auto start_from_anchor = [&] {
    start = plus_multiple(anchor, held - anchor_held, tangent);
  };
  const auto is_near = [&](double root) {
    return std::abs(quantile - root) < near_quantile * std::min(quantile, 1.0);
  };
  if (!(side * (held - inside) > 0)) held = origin + side * quantile, start_from_anchor();

  for (int points = 0; points < most_points; ++points) {
    ProfilePoint point = restricted.minimize(start, held, tolerance, ceiling);
    bool closed = std::abs(outside - inside) <
                  narrowest_bracket * std::max(std::abs(held), narrowest_bracket);
    // What lay outside on one branch of the profile may be inside on a lower one.
    if ((closed || is_near(root_of(rise(fit_, point)))) &&
        restricted.improve_widely(point, tolerance)) {
      outside = side * INFINITY, closed = false;
    }
    double root = point.converged ? root_of(rise(fit_, point)) : missing;
    if (point.converged) {
      restricted.differentiate(point);
    } else if (std::abs(held - anchor_held) < short_step) {
      start_from_anchor();
      root = root_of(rise_in_own_coordinates({coefficient}, scale * held, start, most_rise));
      point.w = start, point.tangent = tangent;
    }
    if (std::isnan(root)) {
      reach = std::abs(held - anchor_held) / 3;
      held = anchor_held + (held - anchor_held) / 3, start_from_anchor();
      continue;
    }
    (root < quantile ? inside : outside) = held;
    if (root < quantile || !has_mode) anchor = point.w, anchor_held = held, tangent = point.tangent;
    end_at = point.w;

    const auto [step, bend] = halley_step(point, root, quantile);
    const bool rising = side * point.slope > 0 && root > 0;
    if (rising && is_near(root) && bend < near_quantile) return scale * (held + step);
    if (closed) return scale * held;

    // A step at most triples the distance from the origin, and stays short for a while after a
    // failure.
    const double last = held,
                 longest = std::min(2 * std::max(std::abs(held - origin), 1.0), reach *= 1.5);
    held += std::clamp(step, -longest, longest);
    const bool follows = rising && side * (held - inside) > 0 && side * (outside - held) > 0;
    if (!follows) {
      const double open = last + (root < quantile ? side : -side) * longest;
      held = std::isfinite(outside - inside) ? (inside + outside) / 2 : open;
    }
    start_from_anchor();
    if (follows && std::abs(held - last) < std::abs(held - anchor_held)) {
      start = plus_multiple(point.w, held - last, point.tangent);
    }
  }
  return missing;
}

double Profiler::rise(const WhitenedFit& fit, const ProfilePoint& point) {
  const double above = point.value - fit.offset() - least_;
  if (point.converged && above < lowest) lowest = above, lowest_at = fit.rows.standardized(point.w);
  return above;
}

// For where the mode's coordinates do not suit: a row far out, such as one with a code for a
// missing value, may carry no information at the mode and nearly all of it here. Moves `start` to
// the minimum.
double Profiler::rise_in_own_coordinates(const std::vector<int>& fixed, double value, Vector& start,
                                         double most) {
  WhitenedFit other(data_, loss_.penalized(), fit_.rows.standardized(start));
  other.minimize(fixed, value, tolerance, least_ + most);
  if (!other.point.converged) return missing;
  start = fit_.rows.coordinates(other.rows.standardized(other.point.w));
  return rise(other, other.point);
}

}  // namespace shtarkov

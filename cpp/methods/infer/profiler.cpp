#include "methods/infer/profiler.hpp"

namespace shtarkov {
namespace {

constexpr double missing = std::numeric_limits<double>::quiet_NaN();
// A minimum of Firth's objective whose leverages are this near the mode's is taken to be on its
// branch. It is about a quarter of the step with which a branch is followed.
constexpr double same_branch = 0.07;
// Where the profile is too steep for Halley's method, a bracket of this relative width ends it.
constexpr double narrowest_bracket = 1e-9;
// A fit that fails within this many standard errors of one that succeeded needs other coordinates.
constexpr double short_step = 1e-3;
constexpr int most_points = 400;

}  // namespace

Profiler::Profiler(const Dataset& data, const WhitenedFit& fit, double least)
    : data_(data), fit_(fit), loss_(fit.rows, fit.loss.penalized()), least_(least) {}

double Profiler::statistic(const std::vector<int>& zeros, Vector start) {
  // No start should be much worse than w = 0.
  const double ceiling =
      least_ + fit_.offset() + highest_start + data_.total_count() * std::numbers::ln2;
  Restricted restricted = restricted_to(fit_.normals(zeros));
  ProfilePoint point = restricted.minimize(start, 0, profile_tolerance, ceiling);
  if (!point.converged && loss_.penalized()) return missing;
  std::ranges::fill(start, 0);
  const double above =
      point.converged ? rise(fit_, point) : rise_in_own_coordinates(zeros, 0, start, INFINITY);
  return 2 * std::max(above, 0.0);
}

double Profiler::end(int coefficient, int side, double quantile, const Vector& start) {
  return find_end(coefficient, side, quantile, true, start);
}

double Profiler::only_end(int coefficient, int side, double quantile) {
  return find_end(coefficient, side, quantile, false, fit_.point.w);
}

// Follows the path of restricted minima from the anchor, by Halley's method within a bracket. The
// anchor is the last point solved; with a mode, the last one inside.
double Profiler::find_end(int coefficient, int side, double quantile, bool has_mode, Vector start) {
  Vector anchor = fit_.point.w;
  const auto [normal, scale] = fit_.rows.coefficient(coefficient);
  Restricted restricted = restricted_to({normal});
  const double origin = dot(normal, anchor);
  const double most_rise = quantile * quantile + highest_start + (has_mode ? 0 : INFINITY);
  const double ceiling = std::min(least_ + fit_.offset() + most_rise, FirthLoss::undefined);
  double inside = has_mode ? origin : -side * INFINITY, outside = side * INFINITY;
  double held = dot(normal, start), anchor_held = origin, reach = INFINITY;
  Vector tangent = normal;
  const auto start_from_anchor = [&] {
    start = plus_multiple(anchor, held - anchor_held, tangent);
  };
  if (!(side * (held - inside) > 0)) held = origin + side * quantile, start_from_anchor();

  for (int points = 0; points < most_points; ++points) {
    ProfilePoint point = restricted.minimize(start, held, profile_tolerance, ceiling);
    if (!point.converged && loss_.penalized()) return missing;
    const bool closed = std::abs(outside - inside) <
                        narrowest_bracket * std::max(std::abs(held), narrowest_bracket);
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

    const auto [step, is_last] = EndStep(point, root, quantile);
    const bool rising = side * point.slope > 0 && root > 0;
    if (rising && is_last) return scale * (held + step);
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

Restricted Profiler::restricted_to(std::vector<Vector> normals) {
  loss_.penalty_hessian = fit_.loss.penalty_hessian;
  Restricted restricted(loss_, std::move(normals));
  if (loss_.penalized()) restricted.stay_near(fit_.loss.row_terms(), same_branch);
  return restricted;
}

double Profiler::rise(const WhitenedFit& fit, const ProfilePoint& point) const {
  return point.value - fit.offset() - least_;
}

// For where the mode's coordinates do not suit: a row far out, such as one with a code for a
// missing value, may carry no information at the mode and nearly all of it here. Moves `start` to
// the minimum.
double Profiler::rise_in_own_coordinates(const std::vector<int>& fixed, double value, Vector& start,
                                         double most) {
  WhitenedFit other(data_, loss_.penalized(), fit_.rows.standardized(start));
  other.minimize(fixed, value, profile_tolerance, least_ + most);
  if (!other.point.converged) return missing;
  start = fit_.rows.coordinates(other.rows.standardized(other.point.w));
  return rise(other, other.point);
}

}  // namespace shtarkov

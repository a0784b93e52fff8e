#include "methods/infer/profile.hpp"

#include "methods/infer/profiler.hpp"
#include "methods/infer/starts.hpp"

namespace shtarkov {
namespace {

constexpr Index targets_in_task = 4;  // which share the memory of one Profiler

Profiles unfilled(const ProfileRequest& request) {
  constexpr double missing = std::numeric_limits<double>::quiet_NaN();
  const Vector ends(request.intervals.size(), missing);
  return {{}, {}, missing, ends, ends, Vector(request.tests.size(), missing)};
}

void estimate(const WhitenedFit& fit, Profiles& result) {
  Factor<double> information(fit.rows.dimension());
  std::ranges::copy(fit.loss.information(), information.entries.begin());
  information.decompose();
  for (int j = 0; j < fit.rows.dimension(); ++j) {
    auto [normal, scale] = fit.rows.coefficient(j);
    result.coef.push_back(scale * dot(normal, fit.point.w));
    result.standard_error.push_back(scale * std::sqrt(information.solve(normal.data())));
  }
  result.objective = fit.objective();
}

// Fills in the intervals and tests. Returns a point that is clearly below the mode, if it met one.
Vector profile_round(const Dataset& data, const WhitenedFit& fit, const ProfileRequest& request,
                     int threads, Profiles& result) {
  // The lower ends, the upper ends, then the tests.
  std::vector<Target> targets;
  for (int side : {-1, 1}) {
    for (Vector& normal : fit.normals(request.intervals))
      targets.push_back({std::move(normal), side});
  }
  for (const auto& zeros : request.tests)
    targets.push_back({fit.rows.coefficient(zeros[0]).normal, 0});
  const Index intervals = std::ssize(request.intervals), ends = 2 * intervals,
              count = std::ssize(targets);
  const double quantile = request.quantile;

  const StartFinder finder(fit.loss, fit.point.w);
  parallel_ranges(count, StartFinder::together, threads, [&](Index first, Index last) {
    finder.find({&targets[first], std::size_t(last - first)}, quantile);
  });
  std::vector<std::pair<double, Vector>> lowest(count);
  parallel_ranges(count, targets_in_task, threads, [&](Index first, Index last) {
    Profiler profiler(data, fit, fit.objective());
    for (Index k = first; k < last; ++k) {
      Target& target = targets[k];
      if (k < ends) {
        (k < intervals ? result.low : result.high)[k % intervals] = profiler.end(
            request.intervals[k % intervals], target.side, quantile, fit.point.w, target.start);
        if (!profiler.end_at.empty()) target.start = profiler.end_at;
      } else {
        const auto& zeros = request.tests[k - ends];
        if (zeros.size() > 1) target.start = fit.point.w;
        result.statistics[k - ends] = profiler.statistic(zeros, target.start);
      }
    }
    lowest[first] = {profiler.lowest, std::move(profiler.lowest_at)};
  });

  // A profile can dip again round zero. The interval then reaches across, and so agrees with the
  // test.
  for (Index k = 0; k < intervals; ++k) {
    if (result.statistics[k] < quantile * quantile && (result.low[k] > 0 || result.high[k] < 0)) {
      const int side = result.low[k] > 0 ? -1 : 1;
      const Vector& at_zero = targets[ends + k].start;
      (side < 0 ? result.low : result.high)[k] =
          Profiler(data, fit, fit.objective())
              .end(request.intervals[k], side, quantile, at_zero, at_zero);
    } else if (result.statistics[k] > quantile * quantile && result.low[k] < 0 &&
               result.high[k] > 0) {
      // The test may have missed the branch on which an end lies.
      Profiler profiler(data, fit, fit.objective());
      for (Vector start : {targets[k].start, targets[intervals + k].start, fit.point.w}) {
        result.statistics[k] =
            std::fmin(result.statistics[k], profiler.statistic(request.tests[k], start));
      }
    }
  }
  return count ? std::ranges::min_element(lowest)->second : Vector();
}

}  // namespace

Profiles profile(const Dataset& data, bool penalized, const double* likeliest,
                 const ProfileRequest& request, int threads) {
  auto fit = find_mode(data, penalized, likeliest);
  while (true) {
    Profiles result = unfilled(request);
    estimate(*fit, result);
    if (!fit->point.converged) return result;
    const Vector lower = profile_round(data, *fit, request, threads, result);
    if (lower.empty()) return result;
    auto other = mode_from(data, penalized, lower);
    if (!(other->objective() < fit->objective() - clearly_lower)) return result;
    fit = std::move(other);
  }
}

Profiles profile_separated(const Dataset& data, double infimum, const std::vector<int>& signs,
                           const ProfileRequest& request, int threads) {
  const WhitenedFit fit(data, false, Vector(data.dimension()));
  Profiles result = unfilled(request);
  result.objective = infimum;
  const Index intervals = std::ssize(request.intervals);
  parallel_for(intervals + std::ssize(request.tests), threads, [&](Index k) {
    Profiler profiler(data, fit, infimum);
    if (k < intervals) {
      (signs[k] > 0 ? result.high : result.low)[k] = signs[k] * INFINITY;
      (signs[k] > 0 ? result.low : result.high)[k] =
          profiler.only_end(request.intervals[k], -signs[k], request.quantile);
    } else {
      Vector start = fit.point.w;
      result.statistics[k - intervals] = profiler.statistic(request.tests[k - intervals], start);
    }
  });
  return result;
}

}  // namespace shtarkov

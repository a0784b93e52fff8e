#include "methods/infer/profile.hpp"

#include "methods/infer/branch.hpp"
#include "methods/infer/mode.hpp"
#include "methods/infer/profiler.hpp"
#include "methods/infer/starts.hpp"

namespace shtarkov {
namespace {

Profiles unfilled(const ProfileRequest& request) {
  constexpr double missing = std::numeric_limits<double>::quiet_NaN();
  const Vector ends(request.intervals.size(), missing);
  return {{}, {}, {}, missing, ends, ends, Vector(request.tests.size(), missing)};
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
  result.standardized = fit.rows.standardized(fit.point.w);
  result.objective = fit.objective();
}

// Fills in the intervals and tests that a direct solve settles.
void solve_directly(const Dataset& data, const WhitenedFit& fit, const ProfileRequest& request,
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
  parallel_for(std::ssize(request.tests), threads, [&](Index k) {
    Profiler profiler(data, fit, fit.objective());
    const std::vector<int>& zeros = request.tests[k];
    result.statistics[k] =
        profiler.statistic(zeros, zeros.size() > 1 ? fit.point.w : targets[ends + k].start);
    for (Index end = k; k < intervals && end < ends; end += intervals) {
      const Target& target = targets[end];
      // Where the test must follow its branch, that passes the end on its side.
      if (std::isnan(result.statistics[k]) && target.side * result.coef[zeros[0]] < 0) continue;
      (target.side < 0 ? result.low : result.high)[k] =
          profiler.end(zeros[0], target.side, quantile, target.start);
    }
  });
}

// Fills in the rest of Firth's. Returns a point that is clearly below the mode, if it met one.
Vector follow_branches(const Dataset& data, const WhitenedFit& fit, const ProfileRequest& request,
                       int threads, Profiles& result) {
  using Stop = Branch::Stop;
  const Index intervals = std::ssize(request.intervals), tests = std::ssize(request.tests);
  const double quantile = request.quantile;
  // Each test shares a branch with any end on its side. Then come the ends away from zero.
  std::vector<std::pair<double, Vector>> lowest(tests + intervals);
  parallel_for(tests + intervals, threads, [&](Index task) {
    const Index k = task % tests;
    const std::vector<int>& held = request.tests[k];
    const bool to_zero = task < tests, has_end = k < intervals;
    const bool is_positive = held.size() > 1 || result.coef[held[0]] > 0;
    const int side = is_positive == to_zero ? -1 : 1;
    double unused = NAN, &end = has_end ? (side < 0 ? result.low : result.high)[k] : unused;
    double& statistic = result.statistics[k];
    const auto agrees = [&] {
      return has_end ? (statistic - quantile * quantile) * side * end <= 0 : statistic >= 0;
    };
    if (to_zero ? agrees() : !std::isnan(end)) return;

    Branch branch(data, fit, held);
    Stop stop = branch.follow(side, has_end ? quantile : INFINITY, to_zero);
    if (to_zero) {
      if (stop == Stop::at_quantile) stop = branch.follow(side, INFINITY, true);
      statistic = stop == Stop::at_zero ? 2 * std::max(branch.rise(), 0.0) : NAN;
      // A profile can dip again round zero. The interval then reaches across it.
      if (has_end && statistic < quantile * quantile) stop = branch.follow(side, quantile, false);
    }
    end = stop == Stop::failed ? NAN : branch.end();
    if (stop == Stop::below_mode) lowest[task] = {branch.rise(), branch.standardized()};
  });
  return tests ? std::ranges::min_element(lowest)->second : Vector();
}

}  // namespace

Profiles profile(const Dataset& data, bool penalized, const double* start,
                 const ProfileRequest& request, int threads) {
  auto fit = find_mode(data, penalized, start);
  while (true) {
    Profiles result = unfilled(request);
    estimate(*fit, result);
    if (!fit->point.converged) return result;
    solve_directly(data, *fit, request, threads, result);
    if (!penalized) return result;
    const Vector lower = follow_branches(data, *fit, request, threads, result);
    if (lower.empty()) return result;
    auto other = mode_from(data, lower);
    if (!(other->objective() < fit->objective())) return result;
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
      result.statistics[k - intervals] =
          profiler.statistic(request.tests[k - intervals], fit.point.w);
    }
  });
  return result;
}

}  // namespace shtarkov

// Where the bound of leverages.hpp does not prove that a minimum of Firth's objective is the
// lowest, others are sought. Let a be the variance of a row's linear predictor under the other rows
// alone. The row's part of the penalty is then -log(1 + a n q) / 2. For a large a that is a well
// round a margin of zero, deep enough that the fit can settle either in it or outside it.
#include "methods/infer/mode.hpp"

#include "methods/infer/leverages.hpp"
#include "simd/math.hpp"

namespace shtarkov {
namespace {

// Errors of the objective. An estimate is off by the root of that, in standard errors.
constexpr double rough_tolerance = 1e-7, mode_tolerance = 1e-16;
constexpr double distinct = 10 * rough_tolerance;  // minima whose values differ by more
// A move puts other rows on the wrong side, and may still end lower. Past this rise it seldom does.
constexpr double highest_search_start = 1000;
// A well curves by at most 1/8, so against a smaller variance it makes no second minimum.
constexpr double least_variance = 6;
// A move is tried if it changes a margin by this much, and the model rises by less than `most_rise`
// and by less than `flat_share` of what the information foresees. Each move costs a fit, so the
// limits are lenient only for tables of few multiply-adds an evaluation. They were set against a
// search with no limits.
constexpr double least_change = 2, small_table = 6e4, tiny_table = 1e4;
struct Limits {
  double most_rise, flat_share;
  std::size_t most_moves;
};
constexpr Limits lenient{10, 0.5, 48}, strict{2, 0.2, 4};
// On a small table, multiples of the coefficients are tried too.
constexpr double stretches[] = {0.5, 2};
// On a tiny one, each row whose h a is past `least_bend` is pushed this many standard errors to its
// own side, and the search goes on from minima that are within `nearly_lowest`.
constexpr double push = 1.5, least_bend = 1, nearly_lowest = 0.5;
// A row far out may carry no information where the rows were whitened, and nearly all of it at a
// start. Fits then stop short of any minimum, each at a new value, and need new coordinates.
constexpr std::size_t most_minima = 2000;
constexpr int most_searches = 3;
constexpr int outward_steps = 6;  // each adds about 1 to the margins of separated rows
constexpr int grid_points = 32;
constexpr double past_the_well = 6;  // a margin this far beyond its edge is clear of it

double cost_of(const FirthLoss& loss) {
  return double(loss.rows().size()) * std::pow(loss.rows().dimension(), 2);
}

struct MarginChange {
  Index row;
  double margin, change;
};

// From the point of the loss's last evaluation, for the rows nearest the boundary first.
std::vector<MarginChange> moves_to_other_minima(const FirthLoss& loss) {
  using P = Pack<double>;
  const auto [most_rise, flat_share, most_moves] = cost_of(loss) < small_table ? lenient : strict;
  std::vector<MarginChange> moves;
  if (loss.largest_variance() < least_variance / 2) return moves;
  for (Index t = 0; t < loss.rows().size(); ++t) {
    if (loss.variance(t) < least_variance / 2) continue;
    const double margin = loss.margin(t), count = loss.rows().count(t);
    const double p = expit(margin), q = p * expit(-margin);
    const double leverage = count * q * loss.variance(t);
    const double others = loss.variance(t) / (1 - leverage);
    // A row that alone decides a coefficient, as of a rare level, has a well with no edge.
    if (!(others > least_variance && leverage < 1 - 1e-9)) continue;
    const auto own = [&](auto m) {
      return count * softplus(-m) - 0.5 * log1p(others * count * expit(m) * expit(-m));
    };
    const double here = own(margin), slope = count * (p - 1) - leverage * (0.5 - p);
    const double farthest = std::max(margin, std::log(others * count) + past_the_well);
    MarginChange best{t, margin, 0};
    for (int first = 0; first < grid_points; first += lanes<P>) {
      const P place = count_from(first) / (grid_points - 1);
      const P change = farthest * place * place - margin;
      const P rise = own(margin + change) - here + change * (change / (2 * others) - slope);
      for (int lane = 0; lane < lanes<P>; ++lane) {
        const bool flat =
            rise[lane] < flat_share * change[lane] * change[lane] / (2 * loss.variance(t));
        const double longest = std::max(least_change, std::abs(best.change));
        if (flat && rise[lane] < most_rise && std::abs(change[lane]) > longest)
          best.change = change[lane];
      }
    }
    if (best.change != 0) moves.push_back(best);
  }
  std::ranges::sort(moves, {}, &MarginChange::margin);
  moves.resize(std::min(moves.size(), most_moves));
  return moves;
}

// Starts round the minimum w, at which the loss was last evaluated.
std::vector<Vector> starts_round(const FirthLoss& loss, const Vector& w) {
  std::vector<MarginChange> moves = moves_to_other_minima(loss);
  std::vector<Vector> starts;
  if (loss.largest_variance() < least_variance / 2) return starts;
  if (cost_of(loss) < small_table) {
    for (double stretch : stretches) starts.push_back(plus_multiple(Vector(w.size()), stretch, w));
  }
  for (Index t = 0; t < loss.rows().size() && cost_of(loss) < tiny_table; ++t) {
    const double variance = loss.variance(t);
    if (variance < least_variance / 2 || loss.leverage(t) * variance < least_bend) continue;
    moves.push_back({t, loss.margin(t), push * std::sqrt(variance)});
  }
  Factor<double> information(loss.rows().dimension());
  std::ranges::copy(loss.information(), information.entries.begin());
  information.decompose();
  Vector direction(w.size());
  for (const MarginChange& move : moves) {
    loss.rows().copy_row(move.row, direction.data(), 1);
    const double variance = information.solve(direction.data());
    starts.push_back(plus_multiple(w, move.change / variance, direction));
  }
  return starts;
}

// Points of Newton's path from w without the penalty. Under separation it leads to infinity.
std::vector<Vector> starts_outwards(const WhitenedRows& rows, Vector w) {
  FirthLoss plain(rows, false);
  Factor<double> factor(rows.dimension());
  Vector step(w.size());
  std::vector<Vector> starts;
  for (int number = 1; number <= outward_steps; ++number) {
    plain.evaluate(w.data(), step.data(), factor.entries.data());
    factor.decompose();
    if (!(factor.solve(step.data()) > rough_tolerance)) break;
    w = plus_multiple(std::move(w), -1, step);
    if (number % 2 == 0) starts.push_back(w);
  }
  return starts;
}

// Explores from each minimum met that is nearly the lowest, best first. Leaves the fit at the
// lowest, and returns false if its coordinates let fits stop anywhere.
bool search(WhitenedFit& fit) {
  if (!fit.point.converged) return true;
  Restricted restricted(fit.loss, {});
  std::vector<ProfilePoint> waiting;
  Vector met{fit.point.value}, gradient(fit.rows.dimension());
  const double leeway = cost_of(fit.loss) < tiny_table ? nearly_lowest : 0;
  std::vector<Vector> starts = starts_round(fit.loss, fit.point.w);
  if (starts.empty()) return true;
  for (Vector& start : starts_outwards(fit.rows, fit.point.w)) starts.push_back(std::move(start));
  while (met.size() < most_minima) {
    for (const Vector& start : starts) {
      ProfilePoint other =
          restricted.minimize(start, 0, rough_tolerance, fit.point.value + highest_search_start);
      const auto is_same = [&](double value) { return std::abs(other.value - value) < distinct; };
      if (!other.converged || std::ranges::any_of(met, is_same)) continue;
      met.push_back(other.value);
      if (other.value < fit.point.value) fit.point = other;
      waiting.push_back(std::move(other));
    }
    const auto next = std::ranges::min_element(waiting, {}, &ProfilePoint::value);
    if (next == waiting.end() || next->value > fit.point.value + leeway) return true;
    fit.loss.evaluate(next->w.data(), gradient.data(), nullptr);
    starts = starts_round(fit.loss, next->w);
    waiting.erase(next);
  }
  return false;
}

std::unique_ptr<WhitenedFit> lowest_from(const Dataset& data, bool penalized, Vector start) {
  auto fit = std::make_unique<WhitenedFit>(data, penalized, std::move(start));
  fit->minimize({}, 0, rough_tolerance, INFINITY);
  for (int round = 0; penalized && !search(*fit) && round < most_searches; ++round) {
    fit->whiten();
    fit->loss.expire_penalty_hessian();
    fit->minimize({}, 0, rough_tolerance, INFINITY);
  }
  fit->whiten();
  fit->loss.expire_penalty_hessian();
  fit->point = Restricted(fit->loss, {}).minimize(fit->point.w, 0, mode_tolerance);
  return fit;
}

}  // namespace

std::unique_ptr<WhitenedFit> mode_from(const Dataset& data, Vector start) {
  return lowest_from(data, true, std::move(start));
}

// There can be two modes where a few rows lie far out: one near the maximum-likelihood fit, at
// which those rows carry no information, and one near zero, at which they do.
std::unique_ptr<WhitenedFit> find_mode(const Dataset& data, bool penalized, const double* start) {
  const int d = data.dimension();
  auto fit = lowest_from(data, penalized, start ? Vector(start, start + d) : Vector(d));
  const bool is_lowest = fit->point.converged && fit->loss.largest_variance() <= convex_variance;
  if (is_lowest || !penalized || !start) return fit;
  auto other = mode_from(data, Vector(d));
  return std::move(other->objective() < fit->objective() - clearly_lower ? other : fit);
}

}  // namespace shtarkov

#include "methods/infer/other_minima.hpp"

#include "simd/math.hpp"

namespace shtarkov {
namespace {

// A well curves by at most 1/8, so against a smaller variance it makes no second minimum.
constexpr double least_variance = 6;
// A move is tried if it changes a margin by this much, and the model rises by less than `most_rise`
// and by less than `flat_share` of what the information foresees. Each move costs a fit, so the
// limits are lenient only for tables of few multiply-adds an evaluation. They were set against a
// search with no limits.
constexpr double least_change = 2, small_table = 6e4;
struct Limits {
  double most_rise, flat_share;
  std::size_t most_moves;
};
constexpr Limits lenient{10, 0.5, 48}, strict{2, 0.2, 4};
// Scattered starts share this many multiply-adds an evaluation, so a small table gets 6 or more.
constexpr double scatter_budget = 6 * small_table, most_scattered = 64;
constexpr int grid_points = 32;
constexpr double past_the_well = 6;  // a margin this far beyond its edge is clear of it

double cost_of(const FirthLoss& loss) {
  return double(loss.rows().size()) * std::pow(loss.rows().dimension(), 2);
}

}  // namespace

int scattered_starts(const FirthLoss& loss) {
  if (cost_of(loss) >= small_table || moves_to_other_minima(loss).empty()) return 0;
  return int(std::min(scatter_budget / cost_of(loss), most_scattered));
}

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

}  // namespace shtarkov

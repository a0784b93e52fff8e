#include "methods/infer/leverages.hpp"

namespace shtarkov {
namespace {

using P = Block::P;

// A row counts in full from the variance at which it can make a second minimum on its own.
constexpr double full_variance = 8;
// It takes about h a / 2 of the information off the Hessian, and counts in full from this h a.
constexpr double full_bend = 2;
// A leverage peaks at a margin of zero, and may be small on both sides. A row that crosses adds its
// change of margin, in these units.
constexpr double crossing_unit = 8;
// One row's change can pass a vanishing minimum, where the same spread over many would not. Its
// square counts this many times.
constexpr double one_row = 4;
// The share of the information in the square of a length, which bounds steps where no row is
// uncertain.
constexpr double information_share = 0.05;

P weight_of(P variance) {
  const P share = (variance - convex_variance) / (full_variance - convex_variance);
  return min(max(share, P{}), broadcast<P>(1));
}

}  // namespace

double leverage_distance(const RowTermsAt& from, const RowTermsAt& to) {
  P total{}, largest{};
  for (std::size_t k = 0; k < from.margins.size(); ++k) {
    const P variance = max(from.variances[k], to.variances[k]);
    if (!any(variance > convex_variance)) continue;
    const P before = from.curvatures[k] * from.variances[k],
            after = to.curvatures[k] * to.variances[k];
    const P bend =
        min(max(before * from.variances[k], after * to.variances[k]) / full_bend, broadcast<P>(1));
    const P change = sqrt(after) - sqrt(before);
    const P crossing = select(from.margins[k] * to.margins[k] < 0,
                              (to.margins[k] - from.margins[k]) / crossing_unit, P{});
    const P square = weight_of(variance) * (bend * change * change + crossing * crossing);
    total += square, largest = max(largest, square);
  }
  return std::sqrt(std::max(sum_by_halves(total), one_row * max_lane(largest)));
}

double move_length(const WhitenedRows& rows, const RowTermsAt& at, const Vector& move) {
  P total{}, changes[Block::most_packs];
  for (Index b = 0; b < rows.blocks(); ++b) {
    const Block block = rows.block(b);
    block.predict(move.data(), changes);
    for (int k = 0; k < block.packs; ++k) {
      const Index place = b * Block::most_packs + k;
      const P change = changes[k] - block.offsets()[k], variance = at.variances[place];
      total += at.curvatures[place] * (weight_of(variance) * variance / 4 + information_share) *
               change * change;
    }
  }
  return std::sqrt(sum_by_halves(total));
}

}  // namespace shtarkov

#include "loss/firth_trace.hpp"

#include <span>

#include "linalg/row_sums.hpp"

namespace shtarkov {
namespace {

using P = Block::P;
using Two = Pair<P>;  // keeps more sums in flight
constexpr int width = lanes<P>;

double& lane_of(Two& two, std::size_t place) {
  return reinterpret_cast<double*>(&two)[place % lanes<Two>];
}

// A symmetric tensor keeps its entries (a, b <= a, c <= b), in that order.
constexpr Index tensor_index(Index a, Index b = 0, Index c = 0) {
  return a * (a + 1) * (a + 2) / 6 + packed(b, c);
}

// Calls visit(first, some of the chosen rows, the block of those rows solved by L).
template <class Visit>
void each_solved_block(const WhitenedRows& rows, std::span<const SkewedRow> chosen,
                       const Factor<double>& information, P* scratch, Visit visit) {
  P variances[Block::most_packs];
  for (Index first = 0; first < std::ssize(chosen); first += Block::most_rows) {
    const auto some = chosen.subspan(first, std::min(Block::most_rows, std::ssize(chosen) - first));
    const Block solved(scratch, rows.dimension(), std::ssize(some));
    for (Index s = 0; s < solved.packs * width; ++s) {
      const Index t = some[std::min(s, std::ssize(some) - 1)].row;
      double* to = reinterpret_cast<double*>(scratch) + s;
      rows.copy_row(t, to, Block::pitch * width);
    }
    solved.solve(information, solved, variances);
    visit(first, some, solved);
  }
}

Vector by_pairs(const WhitenedRows& rows, const std::vector<SkewedRow>& chosen,
                const Factor<double>& information, P* scratch) {
  const int d = rows.dimension(), m = int(chosen.size());
  const Index row_pairs = (m + lanes<Two> - 1) / lanes<Two>,
              column_pairs = (d + lanes<Two> - 1) / lanes<Two>;
  // Row-major: the rows c z, and the solved rows over the diagonal of the factor.
  Vector weighted(Index(m) * d), divided(weighted.size());
  std::vector<Two> solved_rows(row_pairs * d);  // d for each `lanes<Two>` rows
  each_solved_block(rows, chosen, information, scratch, [&](Index first, auto some, Block solved) {
    for (int j = 0; j < d; ++j) {
      const double inverse = information.entries[packed(j, j)];
      for (int k = 0; k < solved.packs; ++k) {
        Two& two = solved_rows[(first / lanes<Two> + k / 2) * d + j];
        (k % 2 ? two.upper : two.lower) = solved.column(j)[k];
      }
      for (Index s = 0; s < std::ssize(some); ++s)
        divided[(first + s) * d + j] = inverse * solved.column(j)[s / width][s % width];
    }
  });
  for (Index s = 0; s < m; ++s) {
    rows.copy_row(chosen[s].row, &weighted[s * d], 1);
    for (int j = 0; j < d; ++j) weighted[s * d + j] *= chosen[s].weight;
  }

  // inner_s = sum_t (z_s' I^-1 z_t)^2 c_t z_t, kept with a column in each lane.
  std::vector<Two> squares(m), sums(d), inner(column_pairs * m);
  for (Index k = 0; k < row_pairs; ++k) {
    throw_if_stopped();
    predict_rows<dynamic>(divided.data(), m, d, &solved_rows[k * d], squares.data());
    for (Two& covariance : squares) covariance *= covariance;
    add_gradient<dynamic, true>(weighted.data(), m, d, squares.data(), sums.data());
    for (Index s = k * lanes<Two>; s < std::min<Index>(m, (k + 1) * lanes<Two>); ++s) {
      for (int j = 0; j < d; ++j) lane_of(inner[j / lanes<Two> * m + s], j) = lane_of(sums[j], s);
    }
  }
  Vector result(packed(d));
  for (Index k = 0; k < column_pairs; ++k) {
    add_gradient<dynamic, true>(weighted.data(), m, d, &inner[k * m], sums.data());
    for (Index i = k * lanes<Two>; i < d; ++i) {
      for (Index j = k * lanes<Two>; j <= std::min(i, (k + 1) * lanes<Two> - 1); ++j)
        result[packed(i, j)] = lane_of(sums[i], j) / 2;
    }
  }
  return result;
}

// third_abc = sum_t c_t u_a u_b u_c for the solved rows u, which is dI_ab / dw_c in their
// coordinates. There I is diagonal, so K is a Gram matrix with a row for each pair (a, b).
Vector by_third_derivatives(const WhitenedRows& rows, const std::vector<SkewedRow>& chosen,
                            const Factor<double>& information, P* scratch) {
  const int d = rows.dimension();
  Vector third(tensor_index(d));
  each_solved_block(rows, chosen, information, scratch, [&](Index, auto some, Block solved) {
    P weights[Block::most_packs] = {}, factors[Block::most_packs];
    for (Index s = 0; s < std::ssize(some); ++s) weights[s / width][s % width] = some[s].weight;
    for (int a = 0; a < d; ++a) {
      throw_if_stopped();
      for (int k = 0; k < solved.packs; ++k) factors[k] = weights[k] * solved.column(a)[k];
      solved.add_gram(factors, a + 1, &third[tensor_index(a)]);
    }
  });

  const auto& L = information.entries;
  Vector gram(packed(d));
  P factors[Block::most_packs] = {};
  Index filled = 0;
  for (Index a = 0; a < d; ++a) {
    for (Index b = 0; b <= a; ++b) {
      const Index k = filled / width, lane = filled % width;
      factors[k][lane] = L[packed(a, a)] * L[packed(b, b)] * (a == b ? 0.5 : 1);
      double* to = reinterpret_cast<double*>(scratch) + filled;
      constexpr Index pitch = Block::pitch * width;
      for (Index c = 0; c <= b; ++c) to[c * pitch] = third[tensor_index(a, b) + c];
      for (Index c = b + 1, at = tensor_index(a, c, b); c <= a; at += ++c)
        to[c * pitch] = third[at];
      for (Index c = a + 1, at = tensor_index(c, a, b); c < d; at += packed(++c))
        to[c * pitch] = third[at];
      if (++filled == Block::most_rows || b == d - 1) {
        throw_if_stopped();
        Block(scratch, d, filled).add_gram(factors, d, gram.data());
        std::ranges::fill(factors, P{});
        filled = 0;
      }
    }
  }
  // K / 2 = L gram L'
  Vector whole(Index(d) * d), product(d), result(packed(d));
  for (Index i = 0; i < d; ++i) {
    for (Index j = 0; j <= i; ++j) whole[i * d + j] = whole[j * d + i] = gram[packed(i, j)];
  }
  for (Index i = 0; i < d; ++i) {
    std::copy_n(&whole[i * d], d, product.begin());
    for (Index k = 0; k < i; ++k) add_multiple(L[packed(i, k)], &whole[k * d], product.data(), d);
    for (Index j = 0; j <= i; ++j)
      result[packed(i, j)] = dot(&L[packed(j)], product.data(), j) + product[j];
  }
  return result;
}

}  // namespace

Vector half_trace(const WhitenedRows& rows, const std::vector<SkewedRow>& chosen,
                  const Factor<double>& information, P* scratch) {
  const double m = double(chosen.size()), d = rows.dimension();
  // The tensor's entries are also summed across lanes, and gathered, at the cost of some rows.
  constexpr double rows_worth = 120;
  const bool pairs_are_cheaper = 1.5 * m * m < d * d * ((m + rows_worth) / 6 + d / 4);
  return (pairs_are_cheaper ? by_pairs : by_third_derivatives)(rows, chosen, information, scratch);
}

}  // namespace shtarkov

// A block of rows laid out with one row in each lane, and its products with vectors.
#pragma once

#include "data/dataset.hpp"
#include "linalg/factor.hpp"

namespace shtarkov {

template <class V>
SHTARKOV_INLINE double sum_by_halves(V v) {
  if constexpr (lanes<V> == 2) {
    return v[0] + v[1];
  } else {
    typename detail::VectorOf<double, sizeof(V) / 2>::type halves[2];
    std::memcpy(halves, &v, sizeof v);
    return sum_by_halves(halves[0] + halves[1]);
  }
}

// Consecutive rows of a dataset, standardized and transposed. After the columns of z, each
// multiplied by the sign of the label, come the signed offsets and the counts. A block does not own
// its memory.
struct Block {
  using P = Pack<double>;
  static constexpr Index most_rows = 256;
  static constexpr int most_packs = most_rows / lanes<P>;
  // One spare pack keeps the columns of a block out of each other's cache sets.
  static constexpr int pitch = most_packs + 1;

  P* entries;
  int dimension, packs;

  static Index room(int dimension) { return Index(dimension + 2) * pitch; }
  Block(P* entries, int dimension, Index rows)
      : entries(entries), dimension(dimension), packs(int((rows + lanes<P> - 1) / lanes<P>)) {}

  P* column(int j) const { return entries + Index(j) * pitch; }
  P* offsets() const { return column(dimension); }
  P* counts() const { return column(dimension + 1); }

  void read(const Dataset& data, Index first, Index end) const;

  // margins_t = z_t.w + offset_t
  void predict(const double* w, P* margins) const;
  // sums += sum_t factors_t z_t
  void add_rows(const P* factors, double* sums) const;
  // gram += sum_t factors_t z_t z_t', packed, for the leading `columns` of z.
  void add_gram(const P* factors, int columns, double* gram) const;
  // For M = L D L', writes the rows L^-1 z_t to `solved`, which may be this block, and
  // z_t' M^-1 z_t to `forms`. All of the block's room must be initialized.
  void solve(const Factor<double>& factor, const Block& solved, P* forms) const;
};

}  // namespace shtarkov

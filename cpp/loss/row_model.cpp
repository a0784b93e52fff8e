#include "loss/row_model.hpp"

#include <memory>

#include "loss/lane_model.hpp"

namespace shtarkov {
namespace {

using P = Pack<double>;

constexpr Index block_rows = 256;
constexpr int block_packs = block_rows / lanes<P>;
// One spare pack keeps the columns of a block out of each other's cache sets.
constexpr int pitch = block_packs + 1;
constexpr Index rows_ahead = 32;
constexpr Index kept_entries = 1 << 16;
// The Hessian is summed in tiles that fit in the registers.
constexpr int tile_height = 4, tile_width = vector_registers >= 32 ? 4 : 2;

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

template <std::size_t... Lane>
SHTARKOV_INLINE P gather(const double* from, const Index* at, std::index_sequence<Lane...>) {
  return P{from[at[Lane]]...};
}

// Consecutive rows of a table, standardized and transposed. After the columns of z, each multiplied
// by the sign of the label, come the signed offsets and the weights.
struct Block {
  P* entries;
  int dimension, packs;

  static Index room(int dimension) { return Index(dimension + 2) * pitch; }
  Block(P* entries, int dimension, Index rows)
      : entries(entries), dimension(dimension), packs(int((rows + lanes<P> - 1) / lanes<P>)) {}

  P* column(int j) const { return entries + Index(j) * pitch; }
  P* offsets() const { return column(dimension); }
  P* weights() const { return column(dimension + 1); }

  void read(const Dataset& data, Index first, Index end) const {
    constexpr auto each_lane = std::make_index_sequence<lanes<P>>{};
    const int columns = data.columns;
    const double *centre = data.centre, *factor = data.factor, *X = data.entries;
    for (int k = 0; k < packs; ++k) {
      const Index t = first + k * lanes<P>;
      Index at[lanes<P>], row_at[lanes<P>];
      for (int lane = 0; lane < lanes<P>; ++lane) {
        at[lane] = std::min(t + lane, end - 1) * data.stride;
        row_at[lane] = at[lane] * columns;
      }
      const P sign = 2 * gather(data.labels, at, each_lane) - 1;
      offsets()[k] = data.offsets ? sign * gather(data.offsets, at, each_lane) : P{};
      weights()[k] = data.counts ? gather(data.counts, at, each_lane) : broadcast<P>(1);
      // Lanes past the end repeat the last row, at a margin where it counts for nothing.
      for (Index lane = end - t; lane < lanes<P>; ++lane) offsets()[k][lane] = 1e300;
      if (data.intercept) column(0)[k] = sign;
      P* to = column(data.intercept) + k;
      // The lanes cut across cache lines in an order that the hardware does not foresee.
      const double* ahead =
          data.row(std::max<Index>(0, std::min(t + rows_ahead, data.size - lanes<P>)));
      for (int j = 0; j < columns; ++j, to += pitch) {
        __builtin_prefetch(ahead + j * lanes<P>);
        *to = (gather(X + j, row_at, each_lane) - centre[j]) * (sign * factor[j]);
      }
    }
  }
};

// Adds blocks to the sums of one chunk.
class Accumulator {
 public:
  Accumulator(RowModel::Sums& sums, const double* w, double shift, bool plain)
      : sums_(sums), w_(w), shift_(shift), plain_(plain) {}

  void add(const Block& block) {
    find_margins(block);
    plain_ ? add_plain_loss(block) : add_weighted_loss_and_odds(block);
    add_gradient(block);
    if (!sums_.hessian.empty()) add_hessian(block);
  }

 private:
  // Leaves them, less the shift, in slope_.
  void find_margins(const Block& block) {
    std::copy_n(block.offsets(), block.packs, slope_);
    int j = 0;
    for (; j + 4 <= block.dimension; j += 4) {
      const P* z = block.column(j);
      const double a = w_[j], b = w_[j + 1], c = w_[j + 2], d = w_[j + 3];
      for (int k = 0; k < block.packs; ++k, ++z) {
        slope_[k] = slope_[k] + a * z[0] + b * z[pitch] + c * z[2 * pitch] + d * z[3 * pitch];
      }
    }
    for (; j < block.dimension; ++j) {
      const P* z = block.column(j);
      const double a = w_[j];
      for (int k = 0; k < block.packs; ++k) slope_[k] += a * z[k];
    }
    P least = slope_[0];
    for (int k = 0; k < block.packs; ++k) {
      least = min(least, slope_[k]);
      slope_[k] -= shift_;
    }
    for (int lane = 0; lane < lanes<P>; ++lane) {
      sums_.least_margin = std::min(sums_.least_margin, double(least[lane]));
    }
  }

  SHTARKOV_INLINE static RowTerms<P> terms_at(P margin) { return {margin, broadcast<P>(1)}; }

  void add_plain_loss(const Block& block) {
    P linear{}, product{};  // product = prod (1 + tail) - 1: one logarithm serves the block
    for (int k = 0; k < block.packs; ++k) {
      const RowTerms<P> terms = terms_at(slope_[k]);
      linear += terms.excess * slope_[k];
      product = product * (1 + terms.tail) + terms.tail;
      slope_[k] = terms.slope;
      curvature_[k] = terms.curvature;
    }
    sums_.loss += sum_by_halves(linear + log1p(product));
  }

  void add_weighted_loss_and_odds(const Block& block) {
    P loss{}, odds{};
    for (int k = 0; k < block.packs; ++k) {
      const P margin = slope_[k], weight = block.weights()[k];
      const RowTerms<P> terms = terms_at(margin);
      loss += weight * (terms.excess * margin + log1p(terms.tail));
      odds += weight * select(margin < 0, 1 / terms.tail, terms.tail);
      slope_[k] = weight * terms.slope;
      curvature_[k] = weight * terms.curvature;
    }
    sums_.loss += sum_by_halves(loss);
    sums_.odds += sum_by_halves(odds);
  }

  // Here and below, indices past the last column are clamped and their sums thrown away.
  void add_gradient(const Block& block) {
    constexpr int together = 6;
    const int d = block.dimension;
    for (int first = 0; first < d; first += together) {
      P sums[together] = {};
      for (int k = 0; k < block.packs; ++k) {
#pragma GCC unroll 6
        for (int a = 0; a < together; ++a) {
          sums[a] += slope_[k] * block.column(std::min(first + a, d - 1))[k];
        }
      }
#pragma GCC unroll 6
      for (int a = 0; a < together; ++a) {
        if (first + a < d) sums_.gradient[first + a] += sum_by_halves(sums[a]);
      }
    }
  }

  void add_hessian(const Block& block) {
    const int d = block.dimension;
    for (int top = 0; top < d; top += tile_height) {
      for (int a = 0; a < tile_height; ++a) {
        const P* z = block.column(std::min(top + a, d - 1));
        for (int k = 0; k < block.packs; ++k) weighted_[k][a] = curvature_[k] * z[k];
      }
      for (int left = 0; left < std::min(top + tile_height, d); left += tile_width) {
        add_tile(block, top, left);
      }
    }
  }

  SHTARKOV_INLINE void add_tile(const Block& block, int top, int left) {
    const int d = block.dimension;
    P sums[tile_height][tile_width] = {};
    for (int k = 0; k < block.packs; ++k) {
#pragma GCC unroll 4
      for (int b = 0; b < tile_width; ++b) {
        const P z = block.column(std::min(left + b, d - 1))[k];
#pragma GCC unroll 4
        for (int a = 0; a < tile_height; ++a) sums[a][b] += weighted_[k][a] * z;
      }
    }
#pragma GCC unroll 4
    for (int a = 0; a < tile_height; ++a) {
#pragma GCC unroll 4
      for (int b = 0; b < tile_width; ++b) {
        if (top + a < d && left + b <= top + a) {
          sums_.hessian[packed(top + a, left + b)] += sum_by_halves(sums[a][b]);
        }
      }
    }
  }

  RowModel::Sums& sums_;
  const double* w_;
  double shift_;
  bool plain_;
  P slope_[block_packs], curvature_[block_packs], weighted_[block_packs][tile_height];
};

void merge(RowModel::Sums& total, const RowModel::Sums& part) {
  total.loss += part.loss;
  total.odds += part.odds;
  total.least_margin = std::min(total.least_margin, part.least_margin);
  for (std::size_t j = 0; j < part.gradient.size(); ++j) total.gradient[j] += part.gradient[j];
  for (std::size_t k = 0; k < part.hessian.size(); ++k) total.hessian[k] += part.hessian[k];
}

}  // namespace

RowModel::RowModel(const Dataset& data, int threads) : data_(data), threads_(threads) {
  double least_count = data.count(0);
  if (!data.counts && !data.offsets) null_loss_ = double(data.size) * std::numbers::ln2;
  for (Index t = 0; (data.counts || data.offsets) && t < data.size; ++t) {
    const double offset = data.offsets ? data.offsets[t * data.stride] : 0;
    null_loss_ += data.count(t) * (std::numbers::ln2 + std::abs(offset));
    least_count = std::min(least_count, data.count(t));
  }
  separation_level_ = data.offsets ? 0 : binary_separation_level * least_count;
}

RowModel::Sums RowModel::sum_rows(const double* w, bool with_hessian, bool with_odds,
                                  double shift) {
  const int d = data_.dimension();
  const Index room = Block::room(d);
  const bool keep = data_.chunks() == 1 && data_.size * d <= kept_entries;
  const bool already_read = keep && !kept_.empty();
  if (keep) kept_.resize(room * ((data_.size + block_rows - 1) / block_rows));

  std::vector<Sums> parts(data_.chunks());
  parallel_for(data_.chunks(), threads_, [&](Index chunk) {
    Sums sums;
    sums.gradient.resize(d);
    sums.hessian.resize(with_hessian ? packed(d) : 0);
    Accumulator accumulator(sums, w, shift, !data_.counts && !with_odds);
    const std::unique_ptr<P[]> scratch(keep ? nullptr : new P[room]);
    const Index end = data_.chunk_start(chunk + 1);
    for (Index first = data_.chunk_start(chunk); first < end; first += block_rows) {
      throw_if_stopped();
      const Index count = std::min(block_rows, end - first);
      const Block block(keep ? &kept_[first / block_rows * room] : scratch.get(), d, count);
      if (!already_read) block.read(data_, first, first + count);
      accumulator.add(block);
    }
    parts[chunk] = std::move(sums);
  });
  for (std::size_t chunk = 1; chunk < parts.size(); ++chunk) merge(parts[0], parts[chunk]);

  // A column that carries nothing gets a curvature of its own, which holds its weight at zero.
  for (int j = data_.intercept; with_hessian && j < d; ++j) {
    if (data_.factor[j - data_.intercept] == 0) parts[0].hessian[packed(j, j)] = parts[0].loss;
  }
  return std::move(parts[0]);
}

}  // namespace shtarkov

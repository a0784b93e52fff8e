#include "loss/row_model.hpp"

#include <memory>

#include "data/block.hpp"
#include "loss/lane_model.hpp"

namespace shtarkov {
namespace {

using P = Pack<double>;

constexpr Index kept_entries = 1 << 16;

// Adds blocks to the sums of one chunk.
class Accumulator {
 public:
  Accumulator(RowModel::Sums& sums, const double* w, double shift, bool plain)
      : sums_(sums), w_(w), shift_(shift), plain_(plain) {}

  void add(const Block& block) {
    find_margins(block);
    plain_ ? add_plain_loss(block) : add_weighted_loss_and_odds(block);
    block.add_rows(slope_, sums_.gradient.data());
    if (!sums_.hessian.empty()) block.add_gram(curvature_, block.dimension, sums_.hessian.data());
  }

 private:
  // Leaves them, less the shift, in slope_.
  void find_margins(const Block& block) {
    block.predict(w_, slope_);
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
      const P margin = slope_[k], weight = block.counts()[k];
      const RowTerms<P> terms = terms_at(margin);
      loss += weight * (terms.excess * margin + log1p(terms.tail));
      odds += weight * select(margin < 0, 1 / terms.tail, terms.tail);
      slope_[k] = weight * terms.slope;
      curvature_[k] = weight * terms.curvature;
    }
    sums_.loss += sum_by_halves(loss);
    sums_.odds += sum_by_halves(odds);
  }

  RowModel::Sums& sums_;
  const double* w_;
  double shift_;
  bool plain_;
  P slope_[Block::most_packs], curvature_[Block::most_packs];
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
  if (keep) kept_.resize(room * ((data_.size + Block::most_rows - 1) / Block::most_rows));

  std::vector<Sums> parts(data_.chunks());
  parallel_for(data_.chunks(), threads_, [&](Index chunk) {
    Sums sums;
    sums.gradient.resize(d);
    sums.hessian.resize(with_hessian ? packed(d) : 0);
    Accumulator accumulator(sums, w, shift, !data_.counts && !with_odds);
    const std::unique_ptr<P[]> scratch(keep ? nullptr : new P[room]);
    const Index end = data_.chunk_start(chunk + 1);
    for (Index first = data_.chunk_start(chunk); first < end; first += Block::most_rows) {
      throw_if_stopped();
      const Index count = std::min(Block::most_rows, end - first);
      const Block block(keep ? &kept_[first / Block::most_rows * room] : scratch.get(), d, count);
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

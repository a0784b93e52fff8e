#include "data/whitened.hpp"

namespace shtarkov {

WhitenedRows::WhitenedRows(const Dataset& data)
    : data_(data),
      d_(data.dimension()),
      size_(data.size),
      entries_(blocks() * Block::room(d_)),
      map_(Index(d_) * d_) {
  for (Index b = 0; b < blocks(); ++b) {
    throw_if_stopped();
    block(b).read(data, b * Block::most_rows, std::min(size_, (b + 1) * Block::most_rows));
  }
  for (Index j = 0; j < d_; ++j) map_[j * d_ + j] = 1;
}

Block WhitenedRows::block(Index index) const {
  const Index rows = std::min(Block::most_rows, size_ - index * Block::most_rows);
  return {&entries_[index * Block::room(d_)], d_, rows};
}

void WhitenedRows::whiten(const Factor<double>& factor) {
  using P = Block::P;
  Vector roots(d_), squares(d_);
  for (int j = 0; j < d_; ++j) roots[j] = std::sqrt(factor.entries[packed(j, j)]);
  P forms[Block::most_packs], largest{};
  for (Index b = 0; b < blocks(); ++b) {
    throw_if_stopped();
    const Block rows = block(b);
    rows.solve(factor, rows, forms);
    for (int k = 0; k < rows.packs; ++k) largest = max(largest, forms[k]);
    for (int j = 0; j < d_; ++j) {
      P total{};
      for (int k = 0; k < rows.packs; ++k) {
        const P z = rows.column(j)[k] *= roots[j];
        total += rows.counts()[k] * z * z;
      }
      squares[j] += sum_by_halves(total);
    }
  }
  largest_row_norm_ = std::sqrt(max_lane(largest));
  log_determinant_bound_ = 0;
  for (Index i = 0; i < d_; ++i) {
    log_determinant_bound_ +=
        std::log(squares[i] / 4);  // Hadamard's inequality, and p (1 - p) <= 1/4
    log_determinant_shift_ -= 2 * std::log(roots[i]);
    for (Index j = 0; j < i; ++j) {
      add_multiple(-factor.entries[packed(i, j)], &map_[j * d_], &map_[i * d_], j + 1);
    }
  }
  for (Index i = 0; i < d_; ++i) {
    for (Index j = 0; j <= i; ++j) map_[i * d_ + j] *= roots[i];
  }
}

WhitenedRows::Form WhitenedRows::coefficient(int j) const {
  const bool is_intercept = data_.intercept && j == 0;
  Vector standardized(d_), normal(d_);
  standardized[j] = 1;
  for (int k = 1; is_intercept && k < d_; ++k) {
    standardized[k] = -data_.centre[k - 1] * data_.factor[k - 1];
  }
  for (Index i = 0; i < d_; ++i) normal[i] = dot(&map_[i * d_], standardized.data(), i + 1);
  const double norm = length(normal);
  for (double& entry : normal) entry /= norm;
  return {std::move(normal), is_intercept ? norm : norm * data_.factor[j - data_.intercept]};
}

Vector WhitenedRows::coordinates(Vector w) const {
  for (Index i = d_ - 1; i >= 0; --i) {
    w[i] /= map_[i * d_ + i];
    add_multiple(-w[i], &map_[i * d_], w.data(), i);
  }
  return w;
}

Vector WhitenedRows::standardized(const Vector& w) const {
  Vector result(d_);
  for (Index i = 0; i < d_; ++i) add_multiple(w[i], &map_[i * d_], result.data(), i + 1);
  return result;
}

void whiten_point(const Factor<double>& factor, Vector& w) {
  const Index d = std::ssize(w);
  for (Index i = 1; i < d; ++i) add_multiple(double(w[i]), &factor.entries[packed(i)], w.data(), i);
  for (Index i = 0; i < d; ++i) w[i] /= std::sqrt(factor.entries[packed(i, i)]);
}

}  // namespace shtarkov

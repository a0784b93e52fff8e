// The rows that move the gradient little, merged into one polynomial: the cumulant series
//   sum_t log E[e^(i (flip_t - p_t) a_t.u)] = sum_{n >= 2} sum_t kappa_n(p_t) (i a_t.u)^n / n!.
#pragma once

#include "methods/fourier/inner.hpp"

namespace shtarkov::fourier {

inline constexpr int max_series_order = 12;

// The series along one line of the grid, as a polynomial in the last coordinate of u.
struct LineSeries {
  std::array<double, max_series_order + 1> real, imaginary;
};

template <int D>
class Series {
 public:
  Series() {
    prefixes_.push_back({});
    for (std::size_t parent = 0; prefixes_[parent].degree < max_series_order && D > 1; ++parent) {
      const Monomial from = prefixes_[parent];
      for (int axis = from.axis; axis < D - 1; ++axis) {
        const int power = axis == from.axis ? from.power + 1 : 1;
        prefixes_.push_back({int(parent), axis, from.degree + 1, power, from.factorials * power});
      }
    }
    monomials_.resize(prefixes_.size());
    coefficients_.resize(prefixes_.size());
  }

  static constexpr int terms(int order) {
    int count = 1;
    for (int j = 1; j <= D; ++j) count = count * (order + j) / j;
    return count;
  }

  void start(int order) {
    order_ = order;
    prefix_count_ = terms(order) * D / (order + D);
    moments_.assign(terms(order), V{});
    waiting_ = 0;
  }

  // `count` is zero for the rows to leave out. The others need terms up to `order` only.
  SHTARKOV_INLINE void add(const PackedRows<D>& rows, V count, int order) {
    block_order_ = std::max(waiting_ ? block_order_ : 0, std::min(order, order_));
    for (int j = 0; j < D; ++j) a_[j][waiting_] = select(count > 0, rows.a[j], V{});
    p_[waiting_] = rows.p;
    count_[waiting_] = count;
    if (++waiting_ == block) add_block();
  }

  void finish() {
    if (waiting_ > 0) {
      for (; waiting_ < block; ++waiting_) count_[waiting_] = V{};
      add_block();
    }
    const V* moment = moments_.data();
    for (int l = 0; l < prefix_count_; ++l) {
      const Monomial& prefix = prefixes_[l];
      coefficients_[l] = {};
      for (int k = 0, n = prefix.degree; n <= order_; ++k, ++n, ++moment) {
        if (n < 2) continue;
        // kappa_n is (n - 1)! times a Taylor coefficient of the sigmoid. The sign is that of i^n.
        const double scale = factorial[n - 1] / (prefix.factorials * factorial[k]);
        coefficients_[l][k / width][k % width] = (n & 2 ? -scale : scale) * sum(*moment);
      }
    }
  }

  LineSeries along(const double* u) const {
    double values[terms(max_series_order) * D / (max_series_order + D)];
    Padded by_parity[2]{};
    for (int l = 0, parity = 0; l < prefix_count_; parity ^= 1) {
      Padded total = by_parity[parity];
      for (const int degree = prefixes_[l].degree;
           l < prefix_count_ && prefixes_[l].degree == degree; ++l) {
        values[l] = l ? values[prefixes_[l].parent] * u[prefixes_[l].axis] : 1;
        for (std::size_t k = 0; k < total.size(); ++k) total[k] += values[l] * coefficients_[l][k];
      }
      by_parity[parity] = total;
    }
    LineSeries line;
    for (int k = 0; k <= order_; ++k) {
      line.real[k] = by_parity[k & 1][k / width][k % width];
      line.imaginary[k] = by_parity[~k & 1][k / width][k % width];
    }
    return line;
  }

 private:
  static constexpr int block = 4;
  using Block = std::array<V, block>;
  using Padded = std::array<V, max_series_order / width + 1>;

  static constexpr auto factorial = [] {
    std::array<double, max_series_order + 1> values{1};
    for (int n = 1; n <= max_series_order; ++n) values[n] = values[n - 1] * n;
    return values;
  }();

  // A monomial in all coordinates but the last: its parent's times coordinate `axis`, which then
  // has this `power`. They are listed by degree.
  struct Monomial {
    int parent = 0, axis = 0, degree = 0, power = 0;
    double factorials = 1;
  };

  static SHTARKOV_INLINE Block times(const Block& x, const Block& y) {
    Block product;
    for (int b = 0; b < block; ++b) product[b] = x[b] * y[b];
    return product;
  }

  void add_block() {
    const int order = block_order_;
    waiting_ = 0;
    // Taylor coefficients of the sigmoid where it equals p, from sigma' = sigma - sigma^2.
    Block taylor[max_series_order], slope;
    for (int b = 0; b < block; ++b) {
      slope[b] = 1 - 2 * p_[b];
      taylor[1][b] = p_[b] * (1 - p_[b]);
    }
    for (int k = 1; k + 1 < order; ++k) {
      Block next = times(slope, taylor[k]);
      for (int i = 1; i < k; ++i) {
        for (int b = 0; b < block; ++b) next[b] -= taylor[i][b] * taylor[k - i][b];
      }
      for (int b = 0; b < block; ++b) taylor[k + 1][b] = next[b] * (1.0 / (k + 1));
    }

    Block powers[max_series_order + 1];
    powers[0] = count_;
    for (int k = 1; k <= order; ++k) powers[k] = times(powers[k - 1], a_[D - 1]);

    V* moment = moments_.data();
    for (int degree = 0, l = 0; l < prefix_count_ && degree <= order; ++degree) {
      const int first = std::max(2 - degree, 0), last = order - degree,
                stride = order_ - degree + 1;
      Block tails[max_series_order + 1];
      for (int k = first; k <= last; ++k) tails[k] = times(powers[k], taylor[degree + k - 1]);
      for (; l < prefix_count_ && prefixes_[l].degree == degree; ++l, moment += stride) {
        Block prefix;
        prefix.fill(broadcast<V>(1));
        if (l > 0) prefix = times(monomials_[prefixes_[l].parent], a_[prefixes_[l].axis]);
        monomials_[l] = prefix;
        for (int k = first; k <= last; ++k) {
          V total = moment[k];
          for (int b = 0; b < block; ++b) total += prefix[b] * tails[k][b];
          moment[k] = total;
        }
      }
    }
  }

  std::vector<Monomial> prefixes_;
  int order_ = 0, block_order_ = 0, prefix_count_ = 0, waiting_ = 0;
  Block a_[D]{}, p_{}, count_{};
  std::vector<Block> monomials_;
  std::vector<V> moments_;
  std::vector<Padded> coefficients_;
};

}  // namespace shtarkov::fourier

// The product (17) of the rows' factors, on a grid in u that is stored line by line.
#pragma once

#include <algorithm>

#include "methods/fourier/inner.hpp"
#include "simd/complex.hpp"

namespace shtarkov::fourier {

// Nodes sit at half-integer multiples of the step.
SHTARKOV_INLINE V node_coordinates(int first, double step) {
  return (count_from(0) + (first + 0.5)) * step;
}

// Nodes first ... first + length - 1 along the last axis, whose entry in u is zero.
struct Line {
  Vector<max_dimension> u;
  int first, length, packs;
  std::size_t offset;  // of its first pack in the grid
};

// The rows that enter as factors. Unused axes and lanes hold zeros.
struct Factors {
  std::vector<PackedRows<max_dimension>> packs;
  std::size_t size;
};

// The phase a.u splits into one part for each line and one for each position along it. The second
// is tabulated for a block of rows at a time, so the inner loops have no sine and stay in cache.
class Product {
 public:
  std::vector<Line> lines;
  std::vector<Complex> values;  // one for each pack of each line
  int last_axis;
  double step;  // along that axis

  // Multiplies the values by (1 - p + p e^(i a.u))^count for every row. Rows with a count above 1
  // come first. Values whose square falls below `vanished` are dropped.
  void multiply(const Factors& factors, double vanished) {
    for (std::size_t first = 0; first < factors.size; first += block) {
      load_block(factors, first, false);
      for (const Line& line : lines) {
        bool loaded = false;
        for (int k = 0; k < line.packs; ++k) {
          Complex value = values[line.offset + k];
          if (!any(value.re * value.re + value.im * value.im > vanished)) {
            values[line.offset + k] = Complex{};
            continue;
          }
          if (!std::exchange(loaded, true)) load_line(line);
          const double* entries = table_at(line, k);
          const auto factor = [&](int t) { return flipped(entries, t, 1 - weights_[t]); };
          int t = 0;
          for (; t < rows_ && counts_[t] > 1; t += 2) {
            value = value * (power(factor(t), counts_[t]) * power(factor(t + 1), counts_[t + 1]));
          }
          for (; t < rows_; t += 2) value = value * (factor(t) * factor(t + 1));
          values[line.offset + k] = value;
        }
      }
    }
  }

  // The same, for only those terms of the product in which `ones` of these rows have the label 1.
  // They are the coefficient of x^ones once each row's term for a 1 is marked with x.
  void multiply_with_ones(const Factors& factors, int ones) {
    const std::size_t terms = ones + 1;
    polynomials_.assign(values.size() * terms, Complex{});
    for (std::size_t k = 0; k < values.size(); ++k) polynomials_[k * terms] = values[k];
    V copies{};
    for (const auto& rows : factors.packs) copies += rows.count;
    Index done = 0, left = Index(sum(copies));
    for (std::size_t first = 0; first < factors.size; first += block) {
      load_block(factors, first, true);
      // Each copy of each row, with the coefficients that are not zero and can still reach `ones`.
      V log_stay{};
      for (int r = 0; r * width < rows_; ++r) log_stay += block_[r].count * log1p(-block_[r].p);
      steps_.clear();
      for (int t = 0; t < rows_; ++t) {
        for (int copy = 0; copy < counts_[t]; ++copy) {
          steps_.push_back({t, int(std::max<Index>(ones - --left, 0)),
                            int(std::min<Index>(++done, ones)),
                            block_[t / width].a[0][t % width] > 0});
        }
      }
      const double stay = std::exp(sum(log_stay));
      for (const Line& line : lines) {
        load_line(line);
        Complex* c = &polynomials_[line.offset * terms];
        int k = 0;
        for (; k + 3 <= line.packs && k + 4 != line.packs; k += 3)
          extend<3>(c + k * terms, terms, table_at(line, k));
        for (; k + 2 <= line.packs; k += 2) extend<2>(c + k * terms, terms, table_at(line, k));
        if (k < line.packs) extend<1>(c + k * terms, terms, table_at(line, k));
      }
      for (Complex& c : polynomials_) c = {c.re * stay, c.im * stay};
    }
    for (std::size_t k = 0; k < values.size(); ++k) values[k] = polynomials_[k * terms + ones];
  }

 private:
  static constexpr int block = 32;

  struct Step {
    int row, low, high;
    bool flips_to_one;
  };

  // Takes the polynomials of N packs through the steps, together: each alone is bound by latency.
  template <int N>
  void extend(Complex* __restrict c, std::size_t terms, const double* entries) const {
    for (const Step step : steps_) {
      Complex odds[N], upper[N];
      for (int n = 0; n < N; ++n) {
        odds[n] = flipped(entries + n * width, step.row, 0);
        upper[n] = c[n * terms + step.high];
      }
      const auto sweep = [&](auto flips_to_one) {
        for (int j = step.high; j >= std::max(step.low, 1); --j) {
          for (int n = 0; n < N; ++n) {
            const Complex lower = c[n * terms + j - 1];
            const Complex next =
                flips_to_one ? upper[n].plus(odds[n], lower) : lower.plus(odds[n], upper[n]);
            c[n * terms + j].re = next.re;
            c[n * terms + j].im = next.im;
            upper[n] = lower;
          }
        }
      };
      if (step.flips_to_one) {
        sweep(std::true_type{});
      } else {
        sweep(std::false_type{});
        for (int n = 0; n < N; ++n) c[n * terms] = c[n * terms] * odds[n];
      }
    }
  }

  void load_block(const Factors& factors, std::size_t first, bool as_odds) {
    throw_if_stopped();
    block_ = &factors.packs[first / width];
    rows_ = int(std::min<std::size_t>(block, factors.size - first));
    rows_ += rows_ & 1;
    for (int r = 0; r * width < rows_; ++r) {
      store(weights_ + r * width, as_odds ? block_[r].p / (1 - block_[r].p) : block_[r].p);
      store(counts_ + r * width, block_[r].count);
    }
    if (first == 0) {
      int end = table_first_ = 0;
      for (const Line& line : lines) {
        table_first_ = std::min(table_first_, line.first);
        end = std::max(end, line.first + line.packs * width);
      }
      span_ = (end - table_first_ + width - 1) / width * width;
      table_.resize(std::size_t(2 * span_) * block);
    }
    for (int r = 0; r * width < rows_; ++r) {
      const auto [sines, cosines] = sincos(block_[r].a[last_axis] * (width * step));
      for (int lane = 0, t = r * width; lane < width && t < rows_; ++lane, ++t) {
        const auto start =
            sincos(node_coordinates(table_first_, step) * block_[r].a[last_axis][lane]);
        const Complex turn{broadcast<V>(cosines[lane]), broadcast<V>(sines[lane])};
        Complex phase{start.cos, start.sin};
        for (int k = 0; k < span_; k += width, phase = phase * turn) {
          store(&table_[2 * t * span_ + k], phase.re);
          store(&table_[(2 * t + 1) * span_ + k], phase.im);
        }
      }
    }
  }

  void load_line(const Line& line) {
    for (int r = 0; r * width < rows_; ++r) {
      const auto [sine, cosine] = sincos(dot<max_dimension>(block_[r].a, line.u));
      store(line_re_ + r * width, load<V>(weights_ + r * width) * cosine);
      store(line_im_ + r * width, load<V>(weights_ + r * width) * sine);
    }
  }

  const double* table_at(const Line& line, int pack) const {
    return &table_[line.first - table_first_ + pack * width];
  }

  // constant + weight e^(i a.u), for row t of the block
  SHTARKOV_INLINE Complex flipped(const double* entries, int t, double constant) const {
    const V re = load<V>(entries + 2 * t * span_), im = load<V>(entries + (2 * t + 1) * span_);
    return {constant + line_re_[t] * re - line_im_[t] * im, line_re_[t] * im + line_im_[t] * re};
  }

  static Complex power(Complex base, double exponent) {
    Complex result{broadcast<V>(1), V{}};
    for (auto bits = std::uint64_t(exponent); bits; bits >>= 1, base = base * base) {
      if (bits & 1) result = result * base;
    }
    return result;
  }

  const PackedRows<max_dimension>* block_;
  int rows_;  // in the block, rounded up to an even number
  double weights_[block], counts_[block], line_re_[block], line_im_[block];
  std::vector<double> table_;
  int table_first_, span_;
  std::vector<Step> steps_;
  std::vector<Complex> polynomials_;
};

}  // namespace shtarkov::fourier

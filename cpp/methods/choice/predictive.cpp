#include "methods/choice/predictive.hpp"

#include <algorithm>

#include "simd/math.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr int width = lanes<V>;
constexpr Index rows_per_task = 4096;
// Dense rows are turned into packs this many columns at a time, which stay in the nearest cache.
constexpr int panel_columns = 128;
// E expit(z) is near expit(mean / sqrt(1 + kappa variance)) (MacKay, 1992).
constexpr double kappa = std::numbers::pi / 8;
constexpr double least_odds_in_single = 1e-20, largest_square_in_single = 1e15;

// Each stage swaps the blocks off the diagonal.
template <int Block = 1>
SHTARKOV_INLINE void transpose(V* square) {
  if constexpr (Block < width) {
    [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
#pragma GCC unroll 8
      for (int i = 0; i < width; ++i) {
        if (i & Block) continue;
        const V a = square[i], b = square[i + Block];
        square[i] = V{(Lane & Block ? b[Lane ^ Block] : a[Lane])...};
        square[i + Block] = V{(Lane & Block ? b[Lane] : a[Lane ^ Block])...};
      }
    }(std::make_integer_sequence<int, width>{});
    transpose<2 * Block>(square);
  }
}

// columns[j] gets entry first + j of each row.
SHTARKOV_INLINE void load_transposed(const double* const* rows, int first, V* columns) {
  V square[width];
  for (int lane = 0; lane < width; ++lane) square[lane] = load<V>(rows[lane] + first);
  transpose(square);
  std::copy_n(square, width, columns);
}

// Works on a pack of rows at a time, one in each lane.
class Predictor {
 public:
  Predictor(const Predictive& model, const Matrix& X)
      : model_(model),
        X_(X),
        Q_(model.means + model.projections),
        products_(Q_),
        row_products_(Q_) {}

  // Returns zeros, or NaN in the lanes that are not finite.
  V predict(Index first, int count, bool probabilities, double* results) {
    X_.is_sparse() ? multiply_sparse(first, count) : multiply_dense(first, count);
    for (int r = model_.means; r < Q_; ++r) products_[r] *= products_[r];
    const int K = model_.outputs();
    V* z = products_.data();
    fault_ = 0 * norm_;
    if (model_.normal) {
      z[0] = model_.components == 1 ? component(0) : mixture();
      z[0] *= model_.sharpness;
    } else {
      const V scale = model_.sharpness / sqrt(1 + kappa * variance(0));
      for (int k = 0; k < K; ++k) z[k] *= scale;
    }
    for (int k = 0; k < K; ++k) fault_ += 0 * z[k];

    V pair[2];
    const int columns = probabilities && K == 1 ? 2 : K;
    if (columns > K) {
      const V tail = exp(negative_abs(z[0])), larger = 1 / (1 + tail);
      pair[0] = select(z[0] > 0, tail * larger, larger);
      pair[1] = select(z[0] > 0, larger, tail * larger);
      z = pair;
    } else if (probabilities) {
      V top = z[0], total{};
      for (int k = 1; k < K; ++k) top = max(top, z[k]);
      for (int k = 0; k < K; ++k) total += z[k] = exp(z[k] - top);
      for (int k = 0; k < K; ++k) z[k] /= total;
    }
    for (int k = 0; k < columns; ++k) {
      const V values = z[k] + fault_;
      for (int lane = 0; lane < count; ++lane) results[(first + lane) * columns + k] = values[lane];
    }
    return fault_;
  }

 private:
  V variance(int c) {
    V total = model_.radial * norm_;
    const double* loadings = model_.loadings + c * model_.projections;
    for (int r = 0; r < model_.projections; ++r) total += loadings[r] * products_[model_.means + r];
    fault_ += 0 * total;
    return max(V{}, total);
  }

  V component(int c) {
    fault_ += 0 * (products_[c] * products_[c]);
    return averaged_log_odds(products_[c], variance(c));
  }

  // Two components at a time, in single precision. That is ample for a quadrature's cells, except
  // in the lanes that are far out or nearly certain.
  V mixture() {
    using Single = Pack<float>;
    const int count = model_.components, projections = model_.projections;
    const V* squares = &products_[model_.means];
    const V radial = model_.radial * norm_;
    Single ones{}, zeros{}, largest{};
    for (int c = 0; c < count; c += 2) {
      const int next = std::min(c + 1, count - 1);
      Pair variances{radial, radial};
      for (int r = 0; r < projections; ++r) {
        variances.lower += model_.loadings[c * projections + r] * squares[r];
        variances.upper += model_.loadings[next * projections + r] * squares[r];
      }
      const Single mean = narrow(products_[c], products_[next]);
      const Single variance = max(narrow(variances), Single{});
      const Single share =
          narrow(broadcast<V>(model_.shares[c]), broadcast<V>(next > c ? model_.shares[next] : 0));
      const Single z = averaged_log_odds(mean, variance),
                   tail = exp_in_range(max(negative_abs(z), broadcast<Single>(-60)));
      const Single larger = share / (1 + tail), smaller = larger * tail;
      ones += select(z > 0, larger, smaller);
      zeros += select(z > 0, smaller, larger);
      largest = max(largest, mean * mean + variance);
    }
    const V odds = (widen(ones, 0) + widen(ones, 1)) / (widen(zeros, 0) + widen(zeros, 1));
    const auto held = (odds > least_odds_in_single) & (odds < 1 / least_odds_in_single) &
                      (widen(largest, 0) + widen(largest, 1) < largest_square_in_single);
    return all(held) ? log(odds) : select(held, log(odds), precise_mixture());
  }

  V precise_mixture() {
    V ones = broadcast<V>(1e-300), zeros = ones;
    for (int c = 0; c < model_.components; ++c) {
      const V z = component(c), tail = exp(negative_abs(z));
      const V larger = model_.shares[c] / (1 + tail), smaller = larger * tail;
      ones += select(z > 0, larger, smaller);
      zeros += select(z > 0, smaller, larger);
    }
    return log(ones / zeros);
  }

  template <int Together>
  SHTARKOV_INLINE void add_products(const double* table, int left, int columns, int& q) {
    for (; q + Together <= Q_; q += Together) {
      V sums[Together] = {};
      const int zeros = model_.triangular ? q - model_.means - 1 - left : 0;
      for (int j = std::max(zeros, 0); j < columns; ++j) {
        for (int a = 0; a < Together; ++a) sums[a] += table[j * (2 + Q_) + q + a] * panel_[j];
      }
      for (int a = 0; a < Together; ++a) products_[q + a] += sums[a];
    }
  }

  void multiply_dense(Index first, int count) {
    const int d = X_.columns;
    const double* rows[width];
    for (int lane = 0; lane < width; ++lane) {
      rows[lane] = X_.entries + (first + std::min(lane, count - 1)) * d;
    }
    // The processor does not foresee reads from so many rows at once.
    const double* ahead = X_.entries + std::min(first + 2 * width, X_.size - count) * d;
    for (int q = 0; q < Q_; ++q) products_[q] = broadcast<V>(model_.constants[q]);
    V norm{};
    for (int left = 0; left < d; left += panel_columns) {
      const int columns = std::min(panel_columns, d - left);
      int j = 0;
      for (; j + width <= columns; j += width) load_transposed(rows, left + j, panel_ + j);
      if (j < columns && columns > width) {
        load_transposed(rows, left + columns - width, panel_ + columns - width);
        j = columns;
      }
      for (; j < columns; ++j) {
        V x;
        for (int lane = 0; lane < width; ++lane) x[lane] = rows[lane][left + j];
        panel_[j] = x;
      }
      const double* table = model_.columns + Index(left) * (2 + Q_);
      for (j = 0; j < columns; ++j) {
        __builtin_prefetch(ahead + (left + j) * count);
        panel_[j] = (panel_[j] - table[j * (2 + Q_)]) * table[j * (2 + Q_) + 1];
        norm += panel_[j] * panel_[j];
      }
      int q = 0;
      add_products<8>(table + 2, left, columns, q);
      add_products<3>(table + 2, left, columns, q);
      add_products<1>(table + 2, left, columns, q);
    }
    norm_ = norm;
  }

  // Each stored entry corrects the result for a row of zeros.
  void multiply_sparse(Index first, int count) {
    for (int lane = 0; lane < width; ++lane) {
      const Index t = first + std::min(lane, count - 1), begin = X_.starts[t],
                  end = X_.starts[t + 1];
      double norm = model_.origin[Q_], leading = model_.origin[0];
      int missing = model_.far_columns;
      if (Q_ > 1) std::copy_n(model_.origin, Q_, row_products_.begin());
      for (Index i = begin; i < end; ++i) {
        const double* column = model_.columns + Index(X_.positions[i]) * (2 + Q_);
        double x = X_.entries[i] * column[1], centre = column[0] * column[1];
        if (missing && std::abs(centre) > model_.far_centre) {
          x = (X_.entries[i] - column[0]) * column[1], centre = 0;
          --missing;
        }
        norm += x * (x - 2 * centre);
        leading += x * column[2];
        if (Q_ == 1) continue;
        for (int q = 0; q < Q_; ++q) row_products_[q] += x * column[2 + q];
      }
      row_products_[0] = leading;
      for (int q = 0; q < Q_; ++q) products_[q][lane] = row_products_[q];
      norm_[lane] = missing || repeats_a_column(begin, end) ? NAN : norm;
    }
  }

  bool repeats_a_column(Index begin, Index end) {
    int falls = 0;
    for (Index i = begin + 1; i < end; ++i) falls += X_.positions[i] <= X_.positions[i - 1];
    if (falls == 0) return false;
    last_rows_.resize(X_.columns);
    ++checked_rows_;
    bool repeats = false;
    for (Index i = begin; i < end; ++i) {
      repeats |= std::exchange(last_rows_[X_.positions[i]], checked_rows_) == checked_rows_;
    }
    return repeats;
  }

  const Predictive& model_;
  const Matrix& X_;
  int Q_;
  std::vector<V> products_;
  std::vector<double> row_products_;
  std::vector<std::int32_t> last_rows_;  // in which each column was stored
  std::int32_t checked_rows_ = 0;
  V norm_{}, fault_{}, panel_[panel_columns];
};

}  // namespace

bool predict_averaged(const Predictive& model, const Matrix& X, bool probabilities, double* results,
                      int threads) {
  std::atomic<bool> finite = true;
  parallel_ranges(X.size, rows_per_task, threads, [&](Index begin, Index end) {
    Predictor predictor(model, X);
    V faults{};
    for (Index first = begin; first < end; first += width) {
      const int count = int(std::min<Index>(width, end - first));
      faults += predictor.predict(first, count, probabilities, results);
    }
    if (sum(faults) != 0) finite = false;
  });
  return finite;
}

}  // namespace shtarkov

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

// Works on a pack of rows at a time, one in each lane.
class Predictor {
 public:
  Predictor(const Predictive& model, const Matrix& X, const std::vector<double>& origin)
      : model_(model),
        X_(X),
        origin_(origin),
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

  V mixture() {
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
  SHTARKOV_INLINE void add_products(const double* table, int columns, int& q) {
    for (; q + Together <= Q_; q += Together) {
      V sums[Together] = {};
      for (int j = 0; j < columns; ++j) {
        for (int a = 0; a < Together; ++a) sums[a] += table[j * Q_ + q + a] * panel_[j];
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
    for (int q = 0; q < Q_; ++q) products_[q] = broadcast<V>(model_.table[q]);
    V norm{};
    for (int left = 0; left < d; left += panel_columns) {
      const int columns = std::min(panel_columns, d - left);
      for (int j = left; j < left + columns; ++j) {
        V x;
        for (int lane = 0; lane < width; ++lane) x[lane] = rows[lane][j];
        x = panel_[j - left] = (x - model_.centre[j]) * model_.factor[j];
        norm += x * x;
      }
      const double* table = model_.table + Index(1 + left) * Q_;
      int q = 0;
      add_products<8>(table, columns, q);
      add_products<3>(table, columns, q);
      add_products<1>(table, columns, q);
    }
    norm_ = norm;
  }

  // Each stored entry corrects the result for a row of zeros.
  void multiply_sparse(Index first, int count) {
    for (int lane = 0; lane < width; ++lane) {
      const Index t = first + std::min(lane, count - 1);
      double norm = origin_[Q_], leading = origin_[0];
      std::copy_n(origin_.begin(), Q_, row_products_.begin());
      for (Index i = X_.starts[t]; i < X_.starts[t + 1]; ++i) {
        const Index j = X_.positions[i];
        const double factor = model_.factor[j], x = X_.entries[i] * factor;
        const double* table = model_.table + (1 + j) * Q_;
        norm += x * (x - 2 * model_.centre[j] * factor);
        leading += x * table[0];
        for (int q = 1; q < Q_; ++q) row_products_[q] += x * table[q];
      }
      row_products_[0] = leading;
      for (int q = 0; q < Q_; ++q) products_[q][lane] = row_products_[q];
      norm_[lane] = norm;
    }
  }

  const Predictive& model_;
  const Matrix& X_;
  const std::vector<double>& origin_;
  int Q_;
  std::vector<V> products_;
  std::vector<double> row_products_;
  V norm_{}, fault_{}, panel_[panel_columns];
};

// The products of a row of zeros, and then its squared length once scaled.
std::vector<double> at_origin(const Predictive& model, Index columns) {
  const int Q = model.means + model.projections;
  std::vector<double> origin(model.table, model.table + Q);
  double norm = 0;
  for (Index j = 0; j < columns; ++j) {
    const double x = -model.centre[j] * model.factor[j];
    for (int q = 0; q < Q; ++q) origin[q] += x * model.table[(1 + j) * Q + q];
    norm += x * x;
  }
  origin.push_back(norm);
  return origin;
}

}  // namespace

bool predict_averaged(const Predictive& model, const Matrix& X, bool probabilities, double* results,
                      int threads) {
  const std::vector<double> origin = at_origin(model, X.is_sparse() ? X.columns : 0);
  std::atomic<bool> finite = true;
  parallel_ranges(X.size, rows_per_task, threads, [&](Index begin, Index end) {
    Predictor predictor(model, X, origin);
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

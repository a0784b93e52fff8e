#include <algorithm>
#include <vector>

#include "methods/polarizer/polarizer.hpp"
#include "simd/math.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr double pi = std::numbers::pi;
constexpr double least_peak = 0.923;     // just under cos(pi / 8)
constexpr double last_decrement = 2e-7;  // the error after its correction is about its power 1.5
constexpr double undamped_decrement = 0.01;  // below it, Newton's method converges quadratically

// g is a trigonometric polynomial of degree T, so |g| >= max |g| cos(T distance) around its highest
// peak (Bernstein). On a grid of 4 T points that peak therefore shows as a local maximum above
// cos(pi / 8) of the best, and only those need a solve. The first rows' labels vary by lane.
class Enumerator {
 public:
  explicit Enumerator(std::span<const double> angles)
      : size_(int(angles.size())),
        points_(4 * size_),
        lane_rows_(std::min(size_ - 1, std::countr_zero(unsigned(lanes<V>)))),
        factors_(2 * size_ * points_),
        products_((size_ + 1) * points_, 1.0),
        lane_products_(points_, broadcast<V>(1)),
        values_(points_ + 2),
        zeros_(size_) {
    for (int t = 0; t < size_; ++t) {
      const SinCos<double> x = angles_.emplace_back(sincos(angles[t]));
      for (int j = 0; j < points_; ++j) {
        const SinCos<double> theta = sincos(j * pi / points_);
        factors_[2 * t * points_ + j] = std::abs(theta.sin * x.cos - theta.cos * x.sin);
        factors_[(2 * t + 1) * points_ + j] = std::abs(theta.cos * x.cos + theta.sin * x.sin);
      }
    }
    for (int t = 0; t < lane_rows_; ++t) {
      for (int lane = 0; lane < lanes<V>; ++lane) {
        const int label = lane >> t & 1;
        zeros_[t].sin[lane] = zero(t, label).sin;
        zeros_[t].cos[lane] = zero(t, label).cos;
        for (int j = 0; j < points_; ++j) lane_products_[j][lane] *= factor(t, label)[j];
      }
    }
  }

  double shard_sum(int shard_bits, std::uint64_t shard) {
    set_label(size_ - 1, 0);
    for (int bit = 0; bit < shard_bits; ++bit) set_label(size_ - 2 - bit, shard >> bit & 1);
    const int copies = lanes<V> >> lane_rows_;
    return sum(branch(size_ - 2 - shard_bits)) / copies;
  }

 private:
  const double* factor(int t, int label) const { return &factors_[(2 * t + label) * points_]; }

  SinCos<double> zero(int t, int label) const {
    return label ? SinCos<double>{angles_[t].cos, -angles_[t].sin} : angles_[t];
  }

  // Row t of products_ is the product over the rows from t on.
  void set_label(int t, int label) {
    zeros_[t] = {broadcast<V>(zero(t, label).sin), broadcast<V>(zero(t, label).cos)};
    double* product = &products_[t * points_];
    const double* next = factor(t, label);
    for (int j = 0; j < points_; ++j) product[j] = product[points_ + j] * next[j];
  }

  V branch(int t) {
    if (t < lane_rows_) return highest_likelihood();
    V total{};
    for (const int label : {0, 1}) {
      set_label(t, label);
      total += branch(t - 1);
    }
    return total;
  }

  V highest_likelihood() {
    const double* product = &products_[lane_rows_ * points_];
    V* values = &values_[1];
    V top{};
    for (int j = 0; j < points_; ++j) top = max(top, values[j] = lane_products_[j] * product[j]);
    values[-1] = values[points_ - 1];
    values[points_] = values[0];

    const V threshold = least_peak * top;
    V best{}, peak = broadcast<V>(points_);
    for (bool more = true; more;) {
      // Each lane moves to its next peak down the grid, or stays if it has none.
      const V last = peak;
      V found{}, index{};
      for (int j = 0; j < points_; ++j, index += 1) {
        const auto is_peak = (values[j] >= max(threshold, values[j - 1])) &
                             (values[j] > values[j + 1]) & (index < last);
        peak = select(is_peak, index, peak);
        found = select(is_peak, found + 1, found);
      }
      best = max(best, maximize(vertex(values, peak)));
      more = any(found > 1);
    }
    return best;
  }

  // The top of the parabola through a peak of the grid and its neighbours.
  V vertex(const V* values, V peak) const {
    V left{}, centre{}, right{};
    for (int lane = 0; lane < lanes<V>; ++lane) {
      const V* at = values + int(peak[lane]);
      left[lane] = at[-1][lane];
      centre[lane] = at[0][lane];
      right[lane] = at[1][lane];
    }
    return (peak + 0.5 * (right - left) / ((centre - left) + (centre - right))) * (pi / points_);
  }

  // -log |g| is self-concordant, so the damped Newton step converges and never passes a zero.
  V maximize(V theta) const {
    for (;;) {
      const auto [sin, cos] = sincos(theta);
      V g = broadcast<V>(1), slope{}, second{};
      for (const SinCos<V>& z : zeros_) {
        const V s = sin * z.cos - cos * z.sin, c = cos * z.cos + sin * z.sin;
        second = (second - g) * s + 2 * c * slope;
        slope = slope * s + g * c;
        g *= s;
      }
      const V curvature = slope * slope - g * second, decrement = slope * slope / curvature;
      if (!any(decrement > last_decrement)) return g * g * (1 + decrement);
      theta += g * slope /
               (curvature *
                select(decrement < undamped_decrement, broadcast<V>(1), 1 + sqrt(decrement)));
    }
  }

  int size_, points_, lane_rows_;
  std::vector<SinCos<double>> angles_;
  std::vector<double> factors_, products_;
  std::vector<V> lane_products_, values_;
  std::vector<SinCos<V>> zeros_;
};

}  // namespace

double polarizer_shard(std::span<const double> angles, int shard_bits, std::uint64_t shard) {
  return Enumerator(angles).shard_sum(shard_bits, shard);
}

}  // namespace shtarkov

// What the inner integral at one w is given: the rows in coordinates where H(w) = I, and the
// window.
#pragma once

#include <numbers>

#include "linalg/small.hpp"
#include "methods/fourier/fourier.hpp"
#include "simd/math.hpp"

namespace shtarkov::fourier {

using namespace small;
using V = Pack<double>;
inline constexpr int width = lanes<V>;
// Modelled times steer the choice of method and the division into shards, so they count packs of
// this many lanes at every instruction set. Their constants are nanoseconds with AVX-512.
inline constexpr int modelled_width = 8;
inline constexpr double pi = std::numbers::pi;

template <class T>
using PerWindow = std::array<T, window_count>;

// Flat-topped windows W(u) = e^-x sum_{k < N} x^k / k!, with x = |u|^2 / 2, for several orders N.
// W falls from 1 to 0 near |u|^2 = 2 N, and its Fourier transform is (2 pi)^(-d/2) times the kernel
// e^-y L_{N-1}^(d/2)(y), with y = |v|^2 / 2 and L a Laguerre polynomial. The kernel decays as
// e^(-y/2).
class Windows {
 public:
  Windows(int order, int dimension) {
    for (int i = 0; i < window_count; ++i) orders_[i] = order - i * std::max((order + 2) / 8, 2);
    for (int k = 0; k < order; ++k) {
      inverse_[k] = 1.0 / (k + 1);
      inverse_factorial_[k] = k ? inverse_factorial_[k - 1] / k : 1;
      diagonal_[k] = (2 * k + 1 + dimension / 2.0) * inverse_[k];
      below_[k] = (k + dimension / 2.0) * inverse_[k];
    }
  }

  // |u|^2 at the middle of the widest window's edge, and where that window has fallen to e^-depth.
  double edge_square() const { return 2.0 * orders_[0]; }
  double end_square(double depth) const {
    depth = std::max(depth - 2, 1.0);
    return edge_square() + 2 * std::sqrt(edge_square() * depth) + 4 * depth / 3;
  }

  // totals += weight W(x)
  void add_windows(PerWindow<V>& totals, V weight, V x) const {
    weight *= exp(-x);
    PerWindow<V> series{};
    for (int i = 0, k = orders_[0]; i < window_count; ++i) {
      for (; k > (i + 1 < window_count ? orders_[i + 1] : 0); --k) {
        for (int j = 0; j < window_count; ++j) {
          if (j <= i) series[j] = series[j] * x + inverse_factorial_[k - 1];
        }
      }
    }
    for (int i = 0; i < window_count; ++i) totals[i] += weight * series[i];
  }

  // totals += e^log_weight kernel(y), for N packs at once: the recurrence is bound by latency.
  template <int N>
  void add_kernels(PerWindow<V>& totals, const V* log_weight, const V* y) const {
    V previous[N]{}, current[N];
    for (int n = 0; n < N; ++n) current[n] = exp(log_weight[n] - y[n]);
    for (int i = window_count - 1, k = 0; i >= 0; --i) {
      for (; k + 1 < orders_[i]; ++k) {
        for (int n = 0; n < N; ++n) {
          const V next = (diagonal_[k] - y[n] * inverse_[k]) * current[n] - below_[k] * previous[n];
          previous[n] = std::exchange(current[n], next);
        }
      }
      for (int n = 0; n < N; ++n) totals[i] += current[n];
    }
  }

 private:
  PerWindow<int> orders_;
  std::array<double, max_window_order> inverse_, inverse_factorial_, diagonal_, below_;
};

// A pack of rows. Each has the likelier label but with probability p <= 1/2, when it "flips".
template <int D>
struct PackedRows {
  Vector<D, V> a;  // what a flip adds to the whitened gradient
  V p, count;
  V margin;  // x.w, so that a flip costs |margin| nats
};

// The whitened gradient is v = sum_t (flip_t - p_t) a_t - ridge. The inner integral is
//   (2 pi)^(-d/2) int du W(u' window u / 2) E[e^(i u.v)],
// which is near 1 where v is nearly normal. In a slice, v_0 is a multiple of `lattice`, and u_0
// covers one period with no window: that picks out v_0 = 0 exactly.
template <int D>
struct InnerIntegral {
  std::vector<PackedRows<D>> rows;
  Vector<D> ridge;          // the whitened gradient of the penalty
  Vector<D> variance;       // of each coordinate of v
  Symmetric<D> kurtosis;    // about sum_t q_t |a_t|^2 a_t a_t'
  Symmetric<D> window;      // (stretch I + sharpness kurtosis)^-1
  Whitening<D> to_kernel;   // of `window`: maps v to the argument of the kernel
  Symmetric<D> damping;     // |E e^(i u.v)| < e^(-u' damping u / 2), about, inside the window
  Whitening<D> phase_size;  // |phase_size(a)| is the typical |a.u| under the integrand
  double penalty, total_variance;  // the latter is sum_t q_t
  double lattice;                  // zero unless this is a slice
  double edge_square;              // the least |u|^2 on the window's edge
  double size;                     // T
  double radial_spread;            // |w.g|^2 <= radial_spread |to_kernel(v)|^2
  double edge_decay;               // |E e^(i u.v)| is typically e^-edge_decay at the window's edge
  double depth;                    // events of probability e^-depth may be neglected
};

}  // namespace shtarkov::fourier

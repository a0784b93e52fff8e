// L-BFGS: an inverse Hessian, corrected by what the latest steps did to the gradient.
#pragma once

#include <algorithm>
#include <vector>

#include "simd/pack.hpp"

namespace shtarkov {

template <class V>
SHTARKOV_INLINE V dot(const std::vector<V>& a, const V* b) {
  V total{};
  for (std::size_t j = 0; j < a.size(); ++j) total += a[j] * b[j];
  return total;
}

template <class V>
SHTARKOV_INLINE void add_multiple(std::vector<V>& a, V factor, const std::vector<V>& b) {
  for (std::size_t j = 0; j < a.size(); ++j) a[j] += factor * b[j];
}

// Each lane holds a problem of its own.
template <class V>
class Lbfgs {
 public:
  explicit Lbfgs(int memory) : secants_(memory) {}

  void forget() { known_ = 0; }

  // Learns from a move of -step, over which the gradient went from `before` to `after`.
  void update(const std::vector<V>& step, const std::vector<V>& before,
              const std::vector<V>& after) {
    Secant& secant = secants_[known_++];
    secant.step = step;
    secant.change = before;
    add_multiple(secant.change, broadcast<V>(-1), after);
    const V curvature = dot(step, secant.change.data());
    secant.inverse_curvature = select(curvature > 0, 1 / curvature, V{});
  }

  // step = H^-1 gradient, where initial(x, product) applies the uncorrected inverse.
  void solve(const std::vector<V>& gradient, std::vector<V>& step, auto initial) {
    rest_ = gradient;
    for (int k = known_ - 1; k >= 0; --k) {
      Secant& secant = secants_[k];
      secant.share = secant.inverse_curvature * dot(secant.step, rest_.data());
      add_multiple(rest_, -secant.share, secant.change);
    }
    initial(rest_, step);
    for (int k = 0; k < known_; ++k) {
      const Secant& secant = secants_[k];
      const V back = secant.inverse_curvature * dot(secant.change, step.data());
      add_multiple(step, secant.share - back, secant.step);
    }
  }

 private:
  struct Secant {
    std::vector<V> step, change;
    V inverse_curvature, share;
  };
  std::vector<Secant> secants_;
  std::vector<V> rest_;
  int known_ = 0;
};

}  // namespace shtarkov

// L-BFGS: an inverse Hessian, corrected by what the latest steps did to the gradient.
#pragma once

#include <algorithm>
#include <span>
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

// Each lane holds a problem of its own or, with `Joint`, some of the unknowns of one problem.
template <class V, bool Joint = false>
class Lbfgs {
 public:
  using Vector = std::vector<V>;

  explicit Lbfgs(int memory) : secants_(memory) {}

  void forget() { known_ = 0; }

  // Learns from a move of -step, over which the gradient went from `before` to `after`.
  void update(const Vector& step, const Vector& before, const Vector& after) {
    if (known_ == std::ssize(secants_)) {
      std::rotate(secants_.begin(), secants_.begin() + 1, secants_.end());
      --known_;
    }
    Secant& secant = secants_[known_++];
    secant.step = step;
    secant.change.resize(step.size());
    for (std::size_t j = 0; j < step.size(); ++j) secant.change[j] = before[j] - after[j];
    secant.measure();
  }

  // Keeps what was learned true, when a diagonal is added to the Hessian.
  void add_diagonal(const Vector& diagonal) {
    for (Secant& secant : std::span(secants_).first(known_)) {
      for (std::size_t j = 0; j < diagonal.size(); ++j) {
        secant.change[j] += diagonal[j] * secant.step[j];
      }
      secant.measure();
    }
  }

  // The multiple of a diagonal inverse that fits the latest step (Nocedal and Wright, 7.20).
  V scale_of(const Vector& inverse) const {
    if (known_ == 0) return broadcast<V>(1);
    const Secant& latest = secants_[known_ - 1];
    V form{};
    for (std::size_t j = 0; j < inverse.size(); ++j) {
      form += latest.change[j] * inverse[j] * latest.change[j];
    }
    form = total(form) * latest.inverse_curvature;
    return select(form > 0, 1 / form, broadcast<V>(1));
  }

  // step = H^-1 gradient, where initial(x, product) applies the uncorrected inverse.
  void solve(const Vector& gradient, Vector& step, auto initial) {
    rest_ = gradient;
    for (int k = known_ - 1; k >= 0; --k) {
      Secant& secant = secants_[k];
      secant.share = secant.inverse_curvature * total(dot(secant.step, rest_.data()));
      add_multiple(rest_, -secant.share, secant.change);
    }
    initial(rest_, step);
    for (const Secant& secant : std::span(secants_).first(known_)) {
      const V back = secant.inverse_curvature * total(dot(secant.change, step.data()));
      add_multiple(step, secant.share - back, secant.step);
    }
  }

 private:
  static V total(V sums) { return Joint ? broadcast<V>(sum(sums)) : sums; }

  struct Secant {
    Vector step, change;
    V inverse_curvature, share;

    void measure() {
      const V curvature = total(dot(step, change.data()));
      inverse_curvature = select(curvature > 0, 1 / curvature, V{});
    }
  };
  std::vector<Secant> secants_;
  Vector rest_;
  int known_ = 0;
};

}  // namespace shtarkov

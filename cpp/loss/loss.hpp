// What Newton's method needs to know of a loss, which is never negative.
#pragma once

#include <concepts>

#include "simd/pack.hpp"

namespace shtarkov {

template <class L, class V>
concept Loss = requires(L loss, const V* w, V* gradient, V* hessian) {
  // Returns the loss. The Hessian is packed, and is skipped when null.
  { loss.evaluate(w, gradient, hessian) } -> std::same_as<V>;
  // A step s changes the Hessian by at most a factor exp(self_concordance() |s|). For the binary
  // loss it is the largest norm of a row (Bach, 2010).
  { loss.self_concordance() } -> std::same_as<double>;
  // At least the loss at w = 0.
  { loss.null_loss() } -> std::same_as<double>;
};

// Optional: a loss below this level proves that unbounded weights can bring it to zero.
template <class L>
double separation_level(const L& loss) {
  if constexpr (requires { loss.separation_level(); }) return loss.separation_level();
  return 0;
}

// Far from the solution the Hessian can vanish, so no step moves a linear predictor by more than
// this plus twice its size.
inline constexpr double trusted_move = 30;

template <class V>
struct Certificate {
  V error;                            // bounds objective - minimum, for the rows as they are stored
  V rounding;                         // what the error of the rows and of the arithmetic can add
  V longest_step = broadcast<V>(-1);  // as a multiple of Newton's step; negative if not known
};

// Optional: a loss that can prove how far w is from the minimum. `bound` is the solver's own.
template <class L, class V>
concept Certifying = requires(L loss, const V* w, const V* step, V value, V bound, bool wanted) {
  { loss.certify(w, step, value, bound, wanted) } -> std::same_as<Certificate<V>>;
};

// Just under log 2. A binary loss below this times the least count has every row on its own side,
// and stretching w then fits them all. That is false with offsets, which do not stretch.
inline constexpr double binary_separation_level = 0.69;

}  // namespace shtarkov

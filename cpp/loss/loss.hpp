// What Newton's method needs to know of a loss, which is never negative.
#pragma once

#include <concepts>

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

// Just under log 2. A binary loss below this times the least count has every row on its own side,
// and stretching w then fits them all. That is false with offsets, which do not stretch.
inline constexpr double binary_separation_level = 0.69;

}  // namespace shtarkov

// The Shtarkov sum as an integral (Drmota, Jacquet, Wu and Szpankowski, (17)-(18)):
//   S = int dw det H(w) e^-penalty(w) (2 pi)^-d int dz window(z) E_w[e^(i z.g)],
// where g is the penalized score at w of labels drawn from the model at w. The core integrates over
// ellipsoidal shells in w; docs/fourier.md has the mathematics.
#pragma once

#include <vector>

#include "data/design.hpp"

namespace shtarkov::fourier {

inline constexpr int max_dimension = 4;
// Every integral is taken under this many windows, widest first. Their spread shows the bias.
inline constexpr int window_count = 4;
inline constexpr int max_window_order = 80;

struct Settings {
  // If positive, column 0 is a free intercept, and the sum is over a slice: the labelings with this
  // many ones. They share their best intercept at each w, so the shells leave that axis out.
  double ones;
  int window_order;  // of the widest window
  double stretch;    // the window is at least this wide, squared
  double sharpness;  // how much the window widens where few rows carry the curvature
  bool pilot;        // find the masses and the cost, but not the values
};

// The points radii * omega for unit vectors omega, or one of `parts` shares of them. `slopes` are
// the derivatives of `radii` in the radial variable. Python passes these as rows of an array.
struct Shell {
  double radii[max_dimension], slopes[max_dimension];
  double rings;      // the rule on the sphere is exact to degree 2 rings - 1
  double allowance;  // the absolute error that the inner integrals may add to the whole shell
  double part, parts;
};

struct ShellSum {
  double values[window_count];  // dS per unit of the radial variable; NaN if out of reach
  double mass;                  // the same in the normal approximation, up to a factor near 1
  double aliased_mass;   // the part where the characteristic function has not decayed at the edge
  double kurtotic_mass;  // the part where the kurtosis calls for a sharper window
  double discreteness;   // mean e^-(penalty + 3 sum_t q_t): near 1 where single labelings show
  double seconds;        // modelled, not measured
};

// Row t of the design stands for counts[t] equal rows.
std::vector<ShellSum> integrate_shells(const Design& design, const double* counts,
                                       const Settings& settings, const Shell* shells, Index count,
                                       int threads);

}  // namespace shtarkov::fourier

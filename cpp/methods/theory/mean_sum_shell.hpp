// The part of E[S] that comes from weights of one norm r.
//
// Draw a row x and its label at w, and take its score (label - p) x. With f = E exp(i z.score) and
// B = E[p (1 - p) x x' exp(i z.score)], the Cauchy-Binet formula turns (19) into
//
//   E[S] = (2 pi)^-d  int dw exp(-eps |w|^2)  int dz exp(-2i eps w.z)
//                       sum_k (2 eps)^(d-k) T! / (T-k)! f^(T-k) e_k(B),
//
// where e_k is the elementary symmetric polynomial of B's eigenvalues. By symmetry the integrand
// depends on r, on z's component a along w, and on the length b of the rest of z. The path of a is
// moved off the real axis toward the saddle point, which tilts the law of the scores.
#pragma once

#include <algorithm>

#include "methods/theory/mean_sum.hpp"
#include "methods/theory/radial_gauss.hpp"

namespace shtarkov {

struct ShellPlan {
  double norm;
  double tilt;
  double along_spread, across_spread;  // standard deviations of the sum of the scores
  double kurtosis;                     // of that sum across w, roughly
  double offset;                       // how far 2 eps r is from the tilted mean of the sum
  double log_guess;                    // Laplace's estimate of the shell
};

ShellPlan plan_shell(const MeanSum& problem, double norm);

struct ShellTarget {
  double depth;         // the grids aim at a relative error of exp(-depth)
  double log_unit;      // results are in units of exp(log_unit)
  double allowed_work;  // nodes in s times nodes in z
};

// The grids end where their terms are smaller than this.
inline double negligible_at(double depth) { return std::max(0.3 * std::exp(-depth), 1e-13); }

// How many times further the grids in a and b reach than a Gaussian integrand would need.
struct Widening {
  double along = 1, across = 1;
};

struct Shell {
  double value = 0;      // per unit of r; NaN if it needs more than the work allowed
  double magnitude = 0;  // the same without cancellation
  double work = 0;
  Widening widening;
};

// Starts from the given widening, and widens further until the integrand is negligible.
Shell integrate_shell(const MeanSum& problem, const ShellPlan& plan, const GaussRules& gauss,
                      const ShellTarget& target, Widening widening);

}  // namespace shtarkov

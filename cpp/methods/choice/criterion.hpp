// The code length that chooses penalties and features. At the log variance t it is
//   fit(t) + complexity(t),   complexity(t) = sum_i log(1 + e_i s / sqrt(1 + c s)) / 2,   s = e^t,
// where s is the mean variance of a row's log odds under the penalty's normal prior. The e_i are
// the eigenvalues of the information at the class frequencies, in units of the penalty at t = 0.
// The root is how much the information falls as the log odds spread. A standard logistic law for
// t - 1 pays for the penalty, and the lengths at all t are mixed under it.
#pragma once

#include <span>
#include <vector>

#include "solver/ridge.hpp"

namespace shtarkov {

struct Complexity {
  std::span<const double> eigenvalues;
  std::span<const double> multiplicities;
  double impurity;  // c = (1 - sum of squared class frequencies) / 2

  Pack<double> at(Pack<double> log_variance) const;
};

struct PenaltyChoice {
  double length;        // of the mixture
  double log_variance;  // its mean under the mixture's posterior
  double deviation;     // its standard deviation
  double fit;           // at that mean
  bool converged;
};

// Leaves `ridge` at the fit nearest to the choice.
PenaltyChoice choose_penalty(Ridge& ridge, const Complexity& complexity, double tolerance);

// Row i of `members` lists the columns of one subset of X, then -1 up to its `width`.
struct Subsets {
  LabelledRows rows;  // column-major, centred and scaled; two classes
  const std::int32_t* members;
  Index width;
  double impurity;
  const double* gram;  // of all columns, with the counts; null if there are too many
};

// For `count` subsets from `first` on: the length (NaN if a fit failed), the log of epsilon, and
// the fit there.
std::vector<double> score_subsets(const Subsets& subsets, double tolerance, Index first,
                                  Index count, int threads);

}  // namespace shtarkov

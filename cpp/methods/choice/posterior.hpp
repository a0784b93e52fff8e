// The posterior of a few weights under a normal prior, for two classes.
#pragma once

#include <vector>

#include "data/rows.hpp"

namespace shtarkov {

struct NormalPosterior {
  std::vector<double> mean;
  std::vector<double> root;      // d by d, row-major: the covariance is root' root
  std::vector<double> left_out;  // the log odds that the other rows give to each row's label
  double largest_variance;       // of a row's log odds
  bool converged;
};

// By expectation propagation, from Laplace's approximation at `start`. The prior's precision is
// the diagonal `metric`. A row with a count is treated as that many rows.
NormalPosterior propagate_posterior(const Rows<double>& rows, const double* labels,
                                    const double* metric, const double* start, int threads);

// The loss at each of `count` weight vectors, which are the columns of the row-major `weights`.
// `count` is a multiple of every pack's length.
std::vector<double> losses_at(const Rows<double>& rows, const double* labels, const double* weights,
                              Index count);

}  // namespace shtarkov

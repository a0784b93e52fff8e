// Bayesian logistic regression under several Gaussian priors at once, one in each lane, by
// expectation propagation: each row seen is replaced by a Gaussian site in z = x.w, chosen so that
// the posterior has the mean and variance of z that the row itself would give it.
#pragma once

#include <vector>

#include "data/design.hpp"

namespace shtarkov {

// A row-major table with one column for each prior; row 0 holds the logs of their weights.
struct Posteriors {
  double* table;
  Index priors;  // a multiple of mixture_padding
};

// The table before any label. `variances` is row-major, dimension by priors.
std::vector<double> start_posteriors(const Design& design, const double* variances, Index priors);

// The mixture's probability that row t has the label 1. A round is one call of this, then
// observe().
double predict(const Design& design, Index t, const Posteriors& posteriors);

// Takes in labels[t], then refits `refits` of the sites so far, in rotation.
void observe(const Design& design, const double* labels, Index t, Index refits,
             const Posteriors& posteriors);

// Plays each of `count` sequences on a copy of the table, and returns the final rows 0.
std::vector<double> play_sequences(const Design& design, const double* sequences, Index count,
                                   Index refits, const Posteriors& start, int threads);

}  // namespace shtarkov

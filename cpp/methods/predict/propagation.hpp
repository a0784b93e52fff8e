// Expectation propagation for the sum of exp F over all continuations of the labels seen, under
// several penalties at once, one in each lane. docs/prediction.md has the mathematics.
//
// Over those labelings the maximizer is taken to be normal with covariance C - K, and the Hessian
// there to be K^-1. Each row, seen or not, has a Gaussian site in z = x.w for C and a precision for
// K. With K = 0 this is ordinary expectation propagation for a Bayesian posterior.
#pragma once

#include <span>
#include <vector>

#include "data/design.hpp"

namespace shtarkov {

// A row-major table with one column for each penalty. Row 0 holds the logs of their weights in the
// mixture, row 1 their log odds of the next label, and the last row their logs of the sum.
struct SiteTable {
  double* entries;
  Index penalties;  // a multiple of mixture_padding
};

struct Sweep {
  Index refits;  // of sites, in rotation
  Index rows;    // the first this many take part
  Index stride;  // from one to the next
};

// A first guess before any label, for a design whose columns are orthogonal, of unit mean square.
// `precisions` is row-major, dimension by penalties. For a ball, each lane adds a multiple of the
// metric to its penalty, so as to hold the mean of metric.w^2 at its entry of `bounds`.
std::vector<double> start_sites(const Design& design, const double* precisions,
                                const double* bounds, Index penalties);

// The median of x'Kx over the rows, in the first column.
double median_response(const Design& design, const SiteTable& table);

// Refits sites to the labels seen.
void refit_sites(const Design& design, std::span<const double> labels, const Sweep& sweep,
                 const SiteTable& table);

// The mixture's probability that row t has the label 1, from that row's cavity. It sets row 1.
double predict(const Design& design, Index t, const SiteTable& table);

// Takes in the last of the labels: reweights the lanes by row 1, and refits.
void observe(const Design& design, std::span<const double> labels, const Sweep& sweep,
             const SiteTable& table);

// After predict(), takes in each label of the next row. It writes what changes to the two tables of
// `outcomes`, and gives the probability of the label 1 by the ratio of their sums. The errors of
// the sums then cancel from one round to the next, and the last sum is exp F.
double look_ahead(const Design& design, std::span<const double> labels, const Sweep& sweep,
                  const SiteTable& table, double* outcomes);

// Takes in the label of row t, from its table of the look ahead with this sweep.
void adopt_outcome(const Design& design, Index t, const Sweep& sweep, const SiteTable& table,
                   const double* outcome);

}  // namespace shtarkov

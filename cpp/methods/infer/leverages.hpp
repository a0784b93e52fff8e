// Distances between fits, in terms of what can give Firth's objective several minima.
//
// log det is concave, so with the variances a_t held at their values at a point, F is at least
//   sum_t n_t (softplus(-margin_t) - a_t q_t / 2) + constant,
// and touches that bound there. A term is convex if a_t <= 2. If all are, a stationary point is
// therefore the lowest, with or without linear restrictions. Only rows of larger variance can make
// another. They act through their leverages h_t = n_t q_t a_t alone: for given leverages, the
// stationary point is the one fit to the rows with h_t / 2 added to each class.
#pragma once

#include "loss/firth.hpp"

namespace shtarkov {

inline constexpr double convex_variance = 2;

// Hellinger's distance between the leverages of the rows of large variance, or twice the largest
// row's part of it.
double leverage_distance(const RowTermsAt& from, const RowTermsAt& to);

// The length of a short move of w. It bounds Hellinger's distance to first order, and a standard
// error in any direction also counts for about a fifth.
double move_length(const WhitenedRows& rows, const RowTermsAt& at, const Vector& move);

}  // namespace shtarkov

// The probability of observed sufficient statistics, from their characteristic function.
//
// Each cell g holds a binomial number k_g of ones. Cells fall into classes, and a path lists a
// total for each class. With the other statistics s = sum_g k_g step_g, and observed values s0,
//   G(w) = sum over paths of prod over classes of E[exp(i w.(s - s0)); the class has its total].
// The mean of G over the frequencies w_j = 2 pi m / period_j is the probability that the totals
// follow a path and s = s0 modulo the periods. Within a class it is a coefficient of a product of
// polynomials.
#pragma once

#include <cstdint>
#include <vector>

#include "parallel/parallel.hpp"

namespace shtarkov {

struct Inversion {
  const std::int64_t* steps;  // row-major, cells by periods
  const double *counts, *ones, *log_odds;
  std::vector<Index> class_ends;  // the cells of a class follow one another
  const double* class_scales;     // multiply each class's factor
  const std::int64_t* paths;      // row-major, paths by classes
  Index path_count;
  std::vector<Index> periods;
  double depth;  // a frequency is skipped if its bound is below exp(-depth) of that at zero
};

// For m = 0 .. period / 2 of the last statistic, the mean of G over the frequencies of the others:
// its real part, then its imaginary part.
std::vector<double> conditional_spectrum(const Inversion& inversion, int threads);

}  // namespace shtarkov

// A finite mixture of logistic models, played one round at a time.
#pragma once

#include "parallel/parallel.hpp"

namespace shtarkov {

// Arrays with one entry for each member of a mixture are padded to a multiple of this, the widest
// pack, so that they mean the same under every instruction set.
inline constexpr Index mixture_padding = 8;
inline constexpr double log_weight_of_padding = -1e300;

// A row-major table with one column for each atom w. Its weight is factor * exp(log_weight): the
// factor collects the denominators 1 + exp(-|z|), which saves a logarithm in each round.
struct Atoms {
  enum Field { log_weight, factor, on_edge, first_coordinate };

  double* table;
  Index size;
  int dimension;

  double* field(int index) const { return table + index * size; }
  double* coordinate(int j) const { return field(first_coordinate + j); }
};

// The probability of each label, and the part of it that comes from atoms on the edge of the grid.
struct LabelProbabilities {
  double zero, one, zero_from_edge, one_from_edge;
};

// A round is one call of predict() and then one of observe(), with the same row.
LabelProbabilities predict(const Atoms& atoms, const double* row);
void observe(const Atoms& atoms, const double* row, bool label);

}  // namespace shtarkov

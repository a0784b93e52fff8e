// Counts the labelings that give each value of s = X'y, where the rows lie on a lattice.
//
// The counts are the coefficients of prod_g (1 + x^step_g)^count_g over the distinct rows g. Stage
// i multiplies in the rows whose first nonzero step is in coordinate i. No later row moves that
// coordinate, so each of its values is finished apart, and the full table is never held.
#pragma once

#include <cstdint>
#include <vector>

#include "parallel/parallel.hpp"

namespace shtarkov {

struct Lattice {
  const std::int64_t* steps;  // row-major, `groups` by `dimension`; first nonzero entries positive
  const double* counts;       // how often each row occurs
  Index groups;
  int dimension;
  const double* offsets = nullptr;  // if given, each one in a row weighs exp(offset)
  int free = 1;                     // the last coordinates, which share one stage
};

class CountTables {
 public:
  explicit CountTables(const Lattice& lattice);

  // Past 1000 rows, or with offsets, the counts could overflow, and the tables hold their
  // logarithms.
  bool logarithmic() const { return logarithmic_; }
  // The entry that stands for no labelings.
  double none() const;
  // The number of values of a coordinate.
  Index extent(int coordinate) const { return stages_[coordinate].extents[0]; }
  // The number of entries in a stage's table for each value of its coordinate.
  Index slice_size(int stage) const { return stages_[stage].strides[0]; }

  // The table of a stage, from one slice of the stage before it (null for stage 0), built in
  // `storage`. Its axes are the coordinates from `stage` on.
  const double* build(int stage, const double* slice, std::vector<double>& storage) const;

 private:
  struct Binomial {
    Index shift;
    std::vector<double> coefficients;
  };
  struct Stage {
    std::vector<Index> incoming, extents, strides;  // along each axis
    Index origin = 0;                               // where the incoming slice is put
    std::vector<Binomial> factors;
  };

  bool logarithmic_;
  std::vector<Stage> stages_;
};

// The logarithms of the counts, over the free coordinates, of the labelings whose other coordinates
// have the given values, each counted from its least. They are minus infinity where there are none.
std::vector<double> count_conditionally(const Lattice& lattice, const std::vector<Index>& values);

}  // namespace shtarkov

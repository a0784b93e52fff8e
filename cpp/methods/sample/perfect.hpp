// The part of the Shtarkov sum, for unbounded weights, that needs no fit.
//
// A labeling is perfect if some boundary passes through the rows that have copies of both labels,
// which are independent, and puts every other row on its own side. With no repeated rows these are
// the separable labelings. By Zaslavsky's theorem their number is a sum over the sequences of
// independent rows, of every length, of prod_i 1 / n_i, where n_i rows lie in the span of the first
// i.
#pragma once

#include <cstdint>
#include <vector>

#include "data/rows.hpp"

namespace shtarkov::sampling {

// Changes the basis, and the length of each row, so that the squared lengths are leverages and are
// as equal as the rows' structure allows. Neither changes which labelings separate. Returns the
// rows, each followed by how far rounding may have moved it. The columns must be independent.
std::vector<double> balance_rows(const Rows<double>& rows);

// Rows that are distinct and not zero, in two forms.
struct Arrangement {
  Rows<double> balanced;  // from balance_rows
  Rows<double> own;       // on the caller's columns, without that of an intercept
  bool resolves_ties;     // false if rows that tie once balanced may be apart on those columns

  bool has_intercept() const { return own.columns < balanced.columns - 1; }
};

struct Counting {
  Arrangement rows;
  const double* mixed_sums;  // of each row alone, over the labelings of its copies that are mixed
  const double* mixed_law;   // the probability of trying 0, 1, ..., rank mixed rows
  bool is_even;  // pick rows evenly, which has no variance if they are in general position
  std::uint64_t seed;
  std::uint64_t first_draw;
  Index shard_records;
  Index record_draws;
};

// A record has the log of the mean weight of its draws; the share of that from draws in which
// rounding left it unclear whether a row was in a span; an allowance, as a multiple of it, for the
// labelings that are not perfect; and the last draw's number of mixed rows.
inline constexpr int perfect_record_size = 4;

void count_perfect(const Counting& counting, Index first, Index count, int threads,
                   double* records);

// The number of separable labelings, in time proportional to that number.
double count_separable(const Arrangement& rows);

}  // namespace shtarkov::sampling

// Whether a row lies outside the span of some others, judged on the caller's own columns.
//
// A change of basis mixes columns, and so takes a row for tied when its distance from the span is
// the product of two small numbers. Gaussian elimination with an error for each entry does not. Its
// errors grow with the rank, so it can refute a tie but cannot establish one.
#pragma once

#include "data/rows.hpp"
#include "methods/sample/vectors.hpp"

namespace shtarkov::sampling {

// The error of a row, over the size of the terms that were added to make it.
inline constexpr double row_rounding = 2e-14;

class Echelon {
 public:
  // With `intercept`, a column of ones comes before those of the rows.
  Echelon(const Rows<double>& rows, bool intercept)
      : rows_(rows), d_(rows.columns + intercept), scales_(d_), row_(d_), squared_errors_(d_) {
    for (int j = intercept; j < d_; ++j) {
      double largest = 0;
      for (Index t = 0; t < rows.size; ++t)
        largest = std::max(largest, std::abs(rows.row(t)[j - intercept]));
      scales_.at(j) = largest > 0 ? std::ldexp(1.0, -std::max(std::ilogb(largest), -1000)) : 0;
    }
    if (intercept) scales_.at(0) = intercept_entry;
  }

  int dimension() const { return d_; }

  // The span becomes that of its first `place` rows and row t.
  void pick(int place, Index t) {
    picks_.resize(place);
    picks_.push_back(t);
    if (std::ssize(pivots_) > place) pivots_.resize(place);
  }

  bool is_outside(Index t) {
    while (pivots_.size() < picks_.size()) {
      if (!add_pivot(picks_[pivots_.size()])) return false;
    }
    return reduce(t) >= 0;
  }

  // After `is_outside`: an entry of what is left of that row, or zero if it is within its error.
  double left(int j) const {
    return row_.at(j) * row_.at(j) > squared_errors_.at(j) ? row_.at(j) : 0;
  }

 private:
  struct Pivot {
    int column = 0;
    Vector row, squared_errors;  // over the entry in that column
  };

  // A row's largest entry is its pivot. One in the intercept's column would spread a large row over
  // the small ones, so that column comes last.
  static constexpr double intercept_entry = 0x1p-8;
  // Keeps an error from underflowing before the square of its entry does.
  static constexpr double least_squared_error = 1e-280;

  // Takes the pivots out of row t. Returns the column of the largest entry that exceeds its error,
  // or -1.
  int reduce(Index t) {
    row_.at(0) = 1;
    std::copy_n(rows_.row(t), rows_.columns, &row_.at(d_ - rows_.columns));
    for (std::size_t k = 0; k < row_.size(); ++k) {
      row_[k] *= scales_[k];
      squared_errors_[k] = row_rounding * row_rounding * row_[k] * row_[k];
    }
    for (const Pivot& pivot : pivots_) {
      const double multiple = row_.at(pivot.column), error = squared_errors_.at(pivot.column);
      for (std::size_t k = 0; k < row_.size(); ++k) {
        row_[k] -= multiple * pivot.row[k];
        squared_errors_[k] +=
            multiple * multiple * pivot.squared_errors[k] + error * pivot.row[k] * pivot.row[k];
      }
      row_.at(pivot.column) = squared_errors_.at(pivot.column) = 0;
    }
    int column = -1;
    double largest = least_squared_error;
    for (int j = 0; j < d_; ++j) {
      if (left(j) * left(j) > largest) largest = left(j) * left(j), column = j;
    }
    return column;
  }

  bool add_pivot(Index t) {
    const int column = reduce(t);
    if (column < 0) return false;
    const double inverse = 1 / row_.at(column), error = squared_errors_.at(column);
    for (std::size_t k = 0; k < row_.size(); ++k) {
      row_[k] *= inverse;
      squared_errors_[k] = (squared_errors_[k] + error * row_[k] * row_[k]) * inverse * inverse;
    }
    pivots_.push_back({column, row_, squared_errors_});
    return true;
  }

  Rows<double> rows_;
  int d_;
  Vector scales_;  // powers of two
  std::vector<Index> picks_;
  std::vector<Pivot> pivots_;  // of the first picks; found only when needed
  Vector row_, squared_errors_;
};

}  // namespace shtarkov::sampling

// The logistic loss of one labeling of many rows, with one row in each lane:
//   L(w) = sum_t weight_t softplus(-margin_t),  margin_t = (2 y_t - 1)(z_t.w + offset_t).
#pragma once

#include <limits>
#include <vector>

#include "data/dataset.hpp"
#include "simd/pack.hpp"

namespace shtarkov {

class RowModel {
 public:
  // The sums of one pass over the rows, with `shift` taken off every margin.
  struct Sums {
    double loss = 0;
    double odds = 0;  // sum_t weight_t exp(-margin_t), if asked for
    double least_margin = std::numeric_limits<double>::infinity();  // before the shift
    std::vector<double> gradient, hessian;  // the Hessian is packed, and empty unless asked for
  };

  RowModel(const Dataset& data, int threads);

  Sums sum_rows(const double* w, bool with_hessian, bool with_odds = false, double shift = 0);

  double self_concordance() const { return data_.largest_row_norm; }
  double null_loss() const { return null_loss_; }
  double separation_level() const { return separation_level_; }

 private:
  Dataset data_;
  int threads_;
  double null_loss_ = 0, separation_level_;
  std::vector<Pack<double>> kept_;  // a table small enough to stay in cache is transposed once
};

}  // namespace shtarkov

// The logistic loss L, with or without Firth's penalty, which is minus the log of Jeffreys' prior:
//   F(w) = L(w) - log det I(w) / 2,   I(w) = sum_t n_t q_t z_t z_t',   q = p (1 - p),
// for rows with counts n_t. With the variances a_t = z_t' I^-1 z_t of the linear predictors,
//   gradient = sum_t n_t (p_t - y_t - a_t q_t (1 - 2 p_t) / 2) z_t,
//   Hessian  = I - sum_t n_t a_t q_t (1 - 6 q_t) z_t z_t' / 2 + K / 2,
// where K_jk = trace(I^-1 dI/dw_j I^-1 dI/dw_k). F need not be convex.
#pragma once

#include "data/whitened.hpp"

namespace shtarkov {

class FirthLoss {
 public:
  // The value where the information is singular to rounding. The gradient is then NaN.
  static constexpr double undefined = 1e305;

  // The penalty's part of the Hessian. It costs about d / 5 evaluations, and changes slowly, so it
  // is summed anew only after that many. Newton's method then spends at most half its time on it.
  struct PenaltyHessian {
    Vector whole, half_trace;  // packed; the second is K / 2
    int age = 0;
  };

  FirthLoss(const WhitenedRows& rows, bool penalized);

  // The value is raised by shift(), which keeps it positive. The Hessian may be indefinite.
  double evaluate(const double* w, double* gradient, double* hessian);
  double shift() const;
  double self_concordance() const { return rows_.largest_row_norm(); }

  PenaltyHessian penalty_hessian;
  void expire_penalty_hessian() { penalty_hessian.age = lifetime(); }

  // Of the last evaluation. The rows' values are in the order of the rows.
  const Vector& information() const { return information_; }
  double margin(Index t) const { return margins_[t / lanes<P>][t % lanes<P>]; }
  double variance(Index t) const { return variances_[t / lanes<P>][t % lanes<P>]; }

  double largest_variance() const;

  bool penalized() const { return penalized_; }
  const WhitenedRows& rows() const { return rows_; }

 private:
  using P = Block::P;

  int lifetime() const { return 2 + d_ / 5; }
  double sum_likelihood(const double* w);
  void add_third_derivatives(Index block, const Block& solved, Vector& third);
  void finish_penalty_hessian(const Vector& third);

  const WhitenedRows& rows_;
  bool penalized_;
  int d_;
  Vector information_;
  Factor<double> factor_;
  // For each row: its margin, n (p - y), n q, 1 - 2 p, and a.
  std::vector<P> margins_, slopes_, curvatures_, skews_, variances_;
  std::vector<P> scratch_;  // room for one block
};

}  // namespace shtarkov

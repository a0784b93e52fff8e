// The logistic loss L, with or without Firth's penalty, which is minus the log of Jeffreys' prior:
//   F(w) = L(w) - log det I(w) / 2,   I(w) = sum_t n_t q_t z_t z_t',   q = p (1 - p),
// for rows with counts n_t. With the variances a_t = z_t' I^-1 z_t of the linear predictors,
//   gradient = sum_t n_t (p_t - y_t - a_t q_t (1 - 2 p_t) / 2) z_t,
//   Hessian  = I - sum_t n_t a_t q_t (1 - 6 q_t) z_t z_t' / 2 + K / 2,
// where K_jk = trace(I^-1 dI/dw_j I^-1 dI/dw_k). F need not be convex.
#pragma once

#include "data/whitened.hpp"

namespace shtarkov {

// For each row, in their order: its margin, n q, and a.
struct RowTermsAt {
  std::vector<Block::P> margins, curvatures, variances;
};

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
  // At the last evaluation, with K summed over some rows. The influential ones leave an error of
  // about a hundredth of the information, and those of them that are uncertain, a tenth.
  enum class Rows { all, influential, uncertain };
  void renew_penalty_hessian(Rows summed);

  // Of the last evaluation. The rows' values are in the order of the rows.
  const Vector& information() const { return information_; }
  double margin(Index t) const { return at_.margins[t / lanes<P>][t % lanes<P>]; }
  double variance(Index t) const { return at_.variances[t / lanes<P>][t % lanes<P>]; }
  double leverage(Index t) const {
    return variance(t) * at_.curvatures[t / lanes<P>][t % lanes<P>];
  }
  const RowTermsAt& row_terms() const { return at_; }
  double largest_variance() const;
  // A lower bound on the condition number of the information, and seldom far below it.
  double condition() const;

  bool penalized() const { return penalized_; }
  const WhitenedRows& rows() const { return rows_; }

 private:
  using P = Block::P;

  int lifetime() const { return 2 + d_ / 5; }
  double sum_likelihood(const double* w);

  const WhitenedRows& rows_;
  bool penalized_;
  int d_;
  Vector information_;
  Factor<double> factor_;
  RowTermsAt at_;
  std::vector<P> slopes_, skews_;  // for each row: n (p - y), and 1 - 2 p
  std::vector<P> scratch_;         // room for one block
};

}  // namespace shtarkov

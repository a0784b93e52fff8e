// Newton's method on one labeling, which leaves out the rows far on their own side. Where labels
// nearly separate those are most rows, which the lane solver cannot skip as they differ by lane.
//
// The error is a duality gap. With Newton's step dz in the predictors, a_t = p_t + p_t (1 - p_t)
// dz_t satisfies the optimality equations. If all a_t lie in [0, 1], the gap is the sum of their
// divergences from p_t, which is at most the squared Newton decrement. A row that is left out takes
// its label as a_t, and adds its loss to the gap. Where this fails, as it can on columns with two
// scales, the error is large and the caller turns to `CertifiedSolver`.
#pragma once

#include "methods/sample/labels.hpp"

namespace shtarkov::sampling {

struct Minimum {
  double value, error;
};

class LabelingFit {
 public:
  // A direction in which the rows reach less than `resolution` of their length is taken for
  // rounding.
  LabelingFit(const Labels& labels, Gram& gram, double resolution);

  Vector w;      // the start before a fit, and the solution after
  Root hessian;  // of the objective, at the last evaluation
  Vector gains;  // each row is taken times its gain; they start at 1

  // The least loss + scale |w - centre|^2 / 2, in the norm of the Gaussian's precision. It returns
  // early, with no claim on the error, if the objective falls below `enough`.
  Minimum penalized(const Gaussian& penalty, double scale, double tolerance, double enough = 0);
  // The least loss subject to scale |w|^2 <= 1. `multiplier` is a guess at Lagrange's, and is
  // updated.
  Minimum constrained(const Gaussian& metric, double scale, double& multiplier, double tolerance);

 private:
  struct Along {
    double value, slope;
  };

  void begin(const Gaussian& penalty, double scale, double tolerance);
  Along evaluate(double length, double cut = 0);
  bool factor(double ridge);
  Minimum find_step();
  Minimum examine();
  Minimum solve_step(double least_decrease = 0);
  void search(double decrease);
  double objective() const { return loss_ + scale_ * dot(offset_, offset_) / 2; }

  const Labels& labels_;
  Gram& gram_;
  const Columns& columns_;
  double resolution_;
  double least_curvature_ = 0;
  const Gaussian* penalty_ = nullptr;
  double scale_ = 1, tolerance_ = 0;
  double negligible_ = 0;  // a row that loses less is left out
  double loss_ = 0, left_out_ = 0, decrease_ = 0, longest_ = 0;
  int stalls_ = 0;
  Vector z_, z_step_, probabilities_, residuals_;
  Vector cuts_;  // negligible_, or zero for a wall
  Vector gradient_, step_, work_;
  Vector offset_, offset_step_;  // w - centre and the step, times the root of the precision
};

}  // namespace shtarkov::sampling

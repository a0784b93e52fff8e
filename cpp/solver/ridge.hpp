// Ridge fits along a path of penalties, by L-BFGS, whose step costs one pass over the stored
// entries. If that stalls and the weights are few enough, Newton's method takes over.
#pragma once

#include "loss/softmax.hpp"
#include "solver/lbfgs.hpp"

namespace shtarkov {

// The objective is the loss plus sum_j exp(log_metric_j - t) |W_j|^2 / 2. As the penalty is minus
// the log of a normal prior, t is called the log variance.
struct RidgeProblem {
  LabelledRows rows;
  const double* log_metric;  // minus infinity for a free column
  const double* squares;     // of each column about its centre, summed with the counts
};

class Ridge {
  using V = Pack<double>;

 public:
  using Weights = SoftmaxLoss::Weights;

  Ridge(const RidgeProblem& problem, int threads);

  // Goes back to the intercept alone, or to earlier weights.
  void restart() { restart(loss_.null_weights()); }
  void restart(const Weights& w);

  // Moves on from the current weights, until a step would gain less than `tolerance` times
  // (penalty + min(1, objective)). Returns whether it got there.
  bool minimize(double log_variance, double tolerance, int most_steps = 5000);

  // These three include the step that was too small to try.
  const Weights& weights() const { return solution_; }
  double objective() const { return objective_ - gain_; }
  double penalty() const;

  // The last point at which the objective was evaluated, and its gradient there.
  const Weights& evaluated() const { return w_; }
  const Weights& gradient() const { return gradient_; }

  // A quadratic model's guess at the least objective under a lighter penalty.
  double forecast(double log_variance) const;

  SoftmaxLoss& loss() { return loss_; }

 private:
  V metric(std::size_t i, double log_variance) const;
  double add_penalty(const Weights& w, Weights& gradient) const;
  void find_lbfgs_step();
  void find_newton_step();
  bool take_step();

  SoftmaxLoss loss_;
  Lbfgs<V, true> lbfgs_;
  Weights log_metric_, squares_, metric_, inverse_;
  Weights w_, gradient_, step_, solution_, trial_, trial_gradient_;
  Weights loss_gradient_, trial_loss_gradient_;
  bool stalled_ = false;
  double loss_value_ = 0, objective_ = 0, gain_ = 0;
};

}  // namespace shtarkov

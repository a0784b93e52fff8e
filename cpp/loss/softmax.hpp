// The log loss of a linear classifier and its gradient, for dense or sparse rows. Two classes have
// one output, the log odds. More classes have one output each, and a softmax.
#pragma once

#include <vector>

#include "data/matrix.hpp"
#include "simd/pack.hpp"

namespace shtarkov {

// Row t has the outputs b + (x_t - centre) W.
struct LabelledRows : Matrix {
  const double* labels = nullptr;  // the position of each row's class
  int classes = 2;
  bool intercept = false;
  const double* centre = nullptr;  // null for zeros

  int outputs() const { return classes == 2 ? 1 : classes; }
};

class SoftmaxLoss {
 public:
  using V = Pack<double>;
  // W row by row, then b, then zeros to the end of a spare pack.
  using Weights = std::vector<V>;

  SoftmaxLoss(const LabelledRows& rows, int threads);

  // The best weights with W = 0.
  Weights null_weights() const;
  double total_count() const { return total_count_; }

  // Returns the loss. If `outputs` is given, it receives those of every row, output by output.
  double evaluate(const Weights& w, Weights& gradient, double* outputs = nullptr);

  // The Hessian at w, as a packed lower triangle. It takes dense work, even for sparse rows. The
  // directions that change no probability are given the mean curvature of those beside them.
  void hessian(const Weights& w, double* triangle);
  Index dimension() const { return Index(rows_.columns + 1) * rows_.outputs(); }

  // At the last evaluation, the mean over rows of the curvature in the outputs. With a softmax, it
  // is also the mean over the directions that change a probability.
  double mean_curvature() const { return mean_curvature_; }

 private:
  // The sums over some rows. The division does not depend on the number of threads.
  struct Chunk {
    Weights gradient;
    std::vector<V> outputs;
    double loss, curvature;
  };

  void evaluate_chunk(Index index, const double* w, double* outputs);

  LabelledRows rows_;
  int threads_, block_;
  std::vector<double> labels_, counts_;  // padded with rows that count for nothing
  std::vector<double> offsets_;          // b - centre W
  std::vector<Chunk> chunks_;
  double total_count_, mean_curvature_ = 0;
};

inline double* numbers(SoftmaxLoss::Weights& w) { return reinterpret_cast<double*>(w.data()); }
inline const double* numbers(const SoftmaxLoss::Weights& w) {
  return reinterpret_cast<const double*>(w.data());
}

}  // namespace shtarkov

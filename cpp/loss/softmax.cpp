#include "loss/softmax.hpp"

#include <Eigen/Core>
#include <span>

#include "loss/lane_model.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr int width = lanes<V>;

// A chunk has at least this many stored entries, and this many for each column, so that starting
// a thread and adding up the gradients cost little beside it.
constexpr Index chunk_entries = 1 << 18, chunk_entries_a_column = 16, most_chunks = 16;

struct Terms {
  V loss, curvature;
};

// Turns the outputs of a pack of rows, which are `stride` packs apart, into the loss's slopes.
SHTARKOV_INLINE Terms softmax_terms(V* z, int stride, int classes, V label, V count) {
  V top = z[0];
  for (int k = 1; k < classes; ++k) top = max(top, z[k * stride]);
  V own{}, own_odds{}, other_odds{};
  for (int k = 0; k < classes; ++k) {
    const V shifted = z[k * stride] - top;
    const V odds = z[k * stride] = RowTerms<V>::tail_of(shifted);
    own = select(label == double(k), shifted, own);
    own_odds = select(label == double(k), odds, own_odds);
    other_odds += select(label == double(k), V{}, odds);
  }
  // Sums that leave out the row's own class do not cancel when the row is fitted well.
  const V inverse = 1 / (own_odds + other_odds);
  V curvature{};
  for (int k = 0; k < classes; ++k) {
    const V p = z[k * stride] * inverse;
    const V slope = select(label == double(k), -other_odds * inverse, p);
    curvature += abs(slope) * (1 - abs(slope));
    z[k * stride] = count * slope;
  }
  return {count * (log1p((own_odds - 1) + other_odds) - own), count * curvature};
}

SHTARKOV_INLINE Terms binary_terms(V* z, V label, V count) {
  const RowTerms<V> terms(*z, label);
  const V loss = log1p(terms.tail) + terms.excess * *z;
  *z = count * terms.slope;
  return {count * loss, count * terms.curvature};
}

}  // namespace

SoftmaxLoss::SoftmaxLoss(const LabelledRows& rows, int threads)
    : rows_(rows),
      threads_(threads),
      block_(rows.block_rows()),
      labels_(rows.size + width),
      counts_(rows.size + width),
      offsets_(rows.outputs()) {
  std::copy_n(rows.labels, rows.size, labels_.begin());
  for (Index t = 0; t < rows.size; ++t) counts_[t] = rows.count(t);
  total_count_ = rows.counts ? std::reduce(counts_.begin(), counts_.end()) : double(rows.size);
  const Index least = std::max(chunk_entries, chunk_entries_a_column * rows.columns);
  chunks_.resize(std::clamp<Index>(rows.stored() / least, 1, most_chunks));
  for (Chunk& chunk : chunks_) chunk.outputs.resize(rows.outputs() * block_ / width);
}

SoftmaxLoss::Weights SoftmaxLoss::null_weights() const {
  const Index first = Index(rows_.columns) * rows_.outputs();
  Weights w((first + rows_.outputs()) / width + 2);
  if (!rows_.intercept) return w;
  std::vector<double> logs(rows_.classes);
  for (Index t = 0; t < rows_.size; ++t) logs[int(labels_[t])] += counts_[t];
  for (double& count : logs) count = std::log(count);
  const double mean = std::reduce(logs.begin(), logs.end()) / rows_.classes;
  for (int k = 0; k < rows_.outputs(); ++k) {
    numbers(w)[first + k] = rows_.classes == 2 ? logs[1] - logs[0] : logs[k] - mean;
  }
  return w;
}

void SoftmaxLoss::evaluate_chunk(Index index, const double* w, double* outputs) {
  Chunk& chunk = chunks_[index];
  const int K = rows_.outputs(), stride = block_ / width;
  double* z = numbers(chunk.outputs);
  double* intercept_gradient = numbers(chunk.gradient) + Index(rows_.columns) * K;
  const Index blocks = (rows_.size + block_ - 1) / block_, count = std::ssize(chunks_);
  V loss{}, curvature{};
  for (Index b = blocks * index / count; b < blocks * (index + 1) / count; ++b) {
    const Index first = b * block_;
    const int length = int(std::min<Index>(block_, rows_.size - first));
    const int packs = (length + width - 1) / width;
    for (int k = 0; k < K; ++k) chunk.outputs[k * stride + packs - 1] = V{};
    rows_.multiply(first, length, w, K, z, block_);
    for (int k = 0; k < K; ++k) {
      for (int i = 0; i < packs; ++i) chunk.outputs[k * stride + i] += offsets_[k];
      if (outputs) std::copy_n(z + k * block_, length, outputs + k * rows_.size + first);
    }
    for (int i = 0; i < packs; ++i) {
      const V label = load<V>(&labels_[first + i * width]);
      const V copies = load<V>(&counts_[first + i * width]);
      const Terms terms = K == 1 ? binary_terms(&chunk.outputs[i], label, copies)
                                 : softmax_terms(&chunk.outputs[i], stride, K, label, copies);
      loss += terms.loss;
      curvature += terms.curvature;
    }
    rows_.add_transposed(first, length, z, block_, K, numbers(chunk.gradient));
    for (int k = 0; k < K; ++k) {
      const V* slopes = &chunk.outputs[k * stride];
      intercept_gradient[k] += sum(std::accumulate(slopes, slopes + packs, V{}));
    }
    throw_if_stopped();
  }
  chunk.loss = sum(loss);
  chunk.curvature = sum(curvature);
}

double SoftmaxLoss::evaluate(const Weights& weights, Weights& gradient, double* outputs) {
  const Index d = rows_.columns, K = rows_.outputs();
  const double* w = numbers(weights);
  const Matrix centre{Matrix::Layout::row_major, rows_.centre, 1, rows_.columns};
  std::ranges::fill(offsets_, 0);
  if (rows_.centre) centre.multiply(0, 1, w, int(K), offsets_.data(), 1);
  for (int k = 0; k < K; ++k) offsets_[k] = w[d * K + k] - offsets_[k];

  parallel_for(std::ssize(chunks_), threads_, [&](Index index) {
    chunks_[index].gradient.assign(weights.size(), V{});
    evaluate_chunk(index, w, outputs);
  });
  gradient.swap(chunks_[0].gradient);
  double loss = chunks_[0].loss, curvature = chunks_[0].curvature;
  for (const Chunk& chunk : std::span(chunks_).subspan(1)) {
    for (std::size_t i = 0; i < gradient.size(); ++i) gradient[i] += chunk.gradient[i];
    loss += chunk.loss;
    curvature += chunk.curvature;
  }
  mean_curvature_ = curvature / total_count_ / (rows_.classes - 1);

  double* g = numbers(gradient);
  for (int k = 0; k < K; ++k) offsets_[k] = -g[d * K + k];
  if (rows_.centre) centre.add_transposed(0, 1, offsets_.data(), 1, int(K), g);
  if (!rows_.intercept) std::fill_n(g + d * K, K, 0.0);
  return loss;
}

void SoftmaxLoss::hessian(const Weights& w, double* triangle) {
  const Index d = rows_.columns, K = rows_.outputs();
  Eigen::ArrayXXd odds = Eigen::ArrayXXd::Zero(rows_.size, rows_.classes);
  Weights gradient;
  evaluate(w, gradient, odds.data());  // With two classes, the second keeps the output 0.
  odds = (odds.colwise() - odds.rowwise().maxCoeff()).max(-200.0).exp().eval();
  const Eigen::ArrayXXd p = odds.colwise() / odds.rowwise().sum();

  // The Hessian is the sum, over pairs of classes, of p_k p_l x x' on their difference.
  constexpr Index block = 256;
  std::fill_n(triangle, packed(dimension()), 0.0);
  Eigen::MatrixXd gram(d + 1, d + 1);
  for (Index first = 0; first < rows_.size; first += block) {
    const Index length = std::min(block, rows_.size - first);
    Eigen::MatrixXd x = Eigen::MatrixXd::Constant(d + 1, length, rows_.intercept);
    for (Index t = 0; t < length; ++t) rows_.copy_row(first + t, x.col(t).data());
    if (rows_.centre) x.topRows(d).colwise() -= Eigen::VectorXd::Map(rows_.centre, d);
    const auto counts = Eigen::ArrayXd::Map(&counts_[first], length);
    for (Index k = 1; k < rows_.classes; ++k) {
      for (Index l = 0; l < k; ++l) {
        throw_if_stopped();
        const Eigen::VectorXd curvatures =
            counts * p.col(k).segment(first, length) * p.col(l).segment(first, length);
        const Eigen::MatrixXd weighted = x * curvatures.asDiagonal();
        gram.noalias() = weighted * x.transpose();
        for (Index i = 0; i <= d; ++i) {
          for (Index j = 0; j <= i; ++j) {
            triangle[packed(i * K + l, j * K + l)] += gram(j, i);
            if (K == 1) continue;
            triangle[packed(i * K + k, j * K + k)] += gram(j, i);
            triangle[packed(i * K + k, j * K + l)] -= gram(j, i);
            if (j < i) triangle[packed(i * K + l, j * K + k)] -= gram(j, i);
          }
        }
      }
    }
  }
  for (Index first = 0; K > 1 && first < dimension(); first += K) {
    double mean = 0;
    for (Index k = first; k < first + K; ++k) mean += triangle[packed(k, k)] / double(K * K);
    for (Index k = first; k < first + K; ++k) {
      for (Index l = first; l <= k; ++l) triangle[packed(k, l)] += mean;
    }
  }
}

}  // namespace shtarkov

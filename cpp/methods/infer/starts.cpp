#include "methods/infer/starts.hpp"

#include "loss/lane_model.hpp"

namespace shtarkov {
namespace {

constexpr int block_rows = 80;  // their margins and slopes stay in the first cache
constexpr int most_steps = 8;
// A step this short, in standard errors, leaves less than the true loss needs to finish at once.
constexpr float short_step = 2e-3f;

// A row's first and second derivatives in its margin, with its variance held fixed.
template <class V>
struct Derivatives {
  V slope, curvature;

  SHTARKOV_INLINE Derivatives(V margin, float count, float half_variance) {
    const RowTerms<V> terms(margin, broadcast<V>(1));
    const V q = terms.curvature, penalty = half_variance * q;
    slope = count * (terms.slope + penalty * (1 + 2 * terms.slope));
    curvature = count * (q - penalty * (1 - 6 * q));
  }
};

template <class V>
V dot(const std::vector<V>& x, const std::vector<V>& y) {
  V total{};
  for (std::size_t j = 0; j < x.size(); ++j) total += x[j] * y[j];
  return total;
}

}  // namespace

StartFinder::StartFinder(const FirthLoss& loss, const Vector& mode)
    : d_(loss.rows().dimension()),
      mode_(mode),
      entries_(loss.rows().size() * d_),
      half_trace_(Index(d_) * d_),
      rows_(loss.rows().size()) {
  constexpr int width = lanes<Block::P>;
  for (Index t = 0; t < std::ssize(rows_); ++t) {
    const Block block = loss.rows().block(t / Block::most_rows);
    const Index k = t % Block::most_rows / width, lane = t % width;
    for (int j = 0; j < d_; ++j) entries_[t * d_ + j] = float(block.column(j)[k][lane]);
    Row& row = rows_[t] = {float(loss.margin(t)), float(block.counts()[k][lane]),
                           float(loss.variance(t) / 2), 0};
    row.curvature =
        Derivatives<V>(broadcast<V>(row.margin), row.count, row.half_variance).curvature[0];
  }
  for (Index i = 0; i < d_; ++i) {
    for (Index j = 0; j <= i; ++j) {
      half_trace_[i * d_ + j] = half_trace_[j * d_ + i] =
          float(loss.penalty_hessian.half_trace[packed(i, j)]);
    }
  }
}

// The model's gradient, and its rise from the mode by the trapezoid rule with its end correction,
// which needs no logarithm and does not cancel.
StartFinder::V StartFinder::evaluate(const std::vector<V>& move, std::vector<V>& gradient) const {
  predict_rows<dynamic>(half_trace_.data(), d_, d_, move.data(), gradient.data());
  V correction{}, changes[block_rows], slopes[block_rows];
  for (Index first = 0; first < std::ssize(rows_); first += block_rows) {
    const int count = int(std::min<Index>(block_rows, std::ssize(rows_) - first));
    const float* z = &entries_[first * d_];
    predict_rows<dynamic>(z, count, d_, move.data(), changes);
    for (int t = 0; t < count; ++t) {
      const Row& row = rows_[first + t];
      const Derivatives<V> at(row.margin + changes[t], row.count, row.half_variance);
      slopes[t] = at.slope;
      correction += changes[t] * changes[t] * (row.curvature - at.curvature);
    }
    add_gradient<dynamic>(z, count, d_, slopes, gradient.data());
  }
  return dot(move, gradient) / 2 + correction / 12;
}

void StartFinder::find(std::span<Target> targets, double quantile) const {
  std::vector<V> normal(d_), move(d_), gradient(d_), last_gradient(d_), best(d_);
  V side{}, along{};
  for (int lane = 0; lane < together; ++lane) {
    const Target& target = targets[std::min<std::size_t>(lane, targets.size() - 1)];
    for (int j = 0; j < d_; ++j) normal[j][lane] = float(target.normal[j]);
    side[lane] = float(target.side);
    along[lane] = float(target.side ? target.side * quantile : -dot(target.normal, mode_));
  }
  for (int j = 0; j < d_; ++j) best[j] = move[j] = along * normal[j];

  const V one = broadcast<V>(1);
  V rate = one, least_error = broadcast<V>(INFINITY);
  for (int step = 0; step < most_steps; ++step) {
    throw_if_stopped();
    const V rise = evaluate(move, gradient), slope = dot(normal, gradient);
    for (int j = 0; j < d_; ++j) gradient[j] -= slope * normal[j];
    const V square = dot(gradient, gradient);
    if (step > 0) {
      // Barzilai and Borwein's step length: the inverse of the curvature along the last step.
      const V last_square = dot(last_gradient, last_gradient);
      rate *= last_square / (last_square - dot(last_gradient, gradient));
      rate = select((rate > 0.1f) & (rate < 4), rate, one);
    }
    // Newton's step on the root of twice the rise, as a share of the way from the mode.
    const V root = sqrt(max(2 * rise - rate * square, V{}));
    V stretch = (float(quantile) - root) * root / (slope * along);
    stretch = select((side != 0) & (slope * along > 0), max(min(stretch, one), -one / 2), V{});
    const V error = square + stretch * stretch * along * along;
    const auto better = error < least_error;
    least_error = select(better, error, least_error);
    // The path of the other coefficients is about a parabola.
    for (int j = 0; j < d_; ++j) {
      move[j] += stretch * (2 * move[j] - along * normal[j]) - rate * gradient[j];
      best[j] = select(better, move[j], best[j]);
    }
    along += stretch * along;
    last_gradient = gradient;
    if (!any(error > short_step * short_step)) break;
  }
  for (std::size_t lane = 0; lane < targets.size(); ++lane) {
    targets[lane].start = mode_;
    for (int j = 0; j < d_; ++j) targets[lane].start[j] += best[j][lane];
  }
}

}  // namespace shtarkov

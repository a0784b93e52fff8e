#include "methods/predict/grid.hpp"

#include <optional>
#include <stdexcept>

#include "methods/predict/ball_prior.hpp"
#include "methods/predict/local_geometry.hpp"
#include "methods/predict/mixture.hpp"

namespace shtarkov {
namespace {

using Point = std::array<double, largest_grid_dimension>;

// Standard deviations of the penalty by which the grid passes the farthest maximizer.
constexpr double margin = 7.5;
// Single precision serves while the Hessians' condition, about T over the least penalty, is below
// this.
constexpr double most_condition_in_single = 1e5;

struct Node {
  Point w;
  double log_fit;
  PriorDensity prior;
  double volume = 1;
  // The packed LDL' factor of the resolution, as Factor keeps it. Entry (k, k) is the variance of
  // coordinate k, with those inside it integrated out and those outside it fixed.
  std::array<double, packed(largest_grid_dimension)> factor;
};

// The nodes [begin, end), which share the coordinates from some level outwards.
struct Slice {
  double position;
  Index begin, end, best;
};

struct OverBudget {};

class GridBuilder {
 public:
  // Fills in a node at its point. The prior is needed only above the given log-likelihood.
  using Evaluate = std::function<void(Node&, double)>;

  GridBuilder(const Design& design, const GridPlan& plan, Evaluate evaluate)
      : design_(design), plan_(plan), evaluate_(std::move(evaluate)) {
    for (Index t = 0; t < design.size; ++t) {
      for (int j = 0; j < design.dimension(); ++j) {
        largest_[j] = std::max(largest_[j], std::abs(design.row(t)[j]));
        absolute_sum_[j] += std::abs(design.row(t)[j]);
      }
    }
  }

  std::vector<double> run() {
    const int d = design_.dimension();
    Point start{};
    std::copy_n(plan_.start, d, start.begin());
    sweep(d - 1, start);
    std::erase_if(nodes_, [&](const Node& node) { return !(node.log_fit >= least_fit()); });
    const Index size =
        (std::ssize(nodes_) + mixture_padding - 1) / mixture_padding * mixture_padding;
    std::vector<double> table(size * (Atoms::first_coordinate + d));
    const Atoms atoms{table.data(), size, d};
    std::fill_n(atoms.field(Atoms::log_weight), size, log_weight_of_padding);
    std::fill_n(atoms.field(Atoms::factor), size, 1);
    // The edge is the outermost layer: the log-likelihood falls this much in one step there.
    const double edge_width = std::min(plan_.spacing, 1.2) * std::sqrt(2 * plan_.depth);
    for (Index i = 0; const Node& node : nodes_) {
      atoms.field(Atoms::log_weight)[i] =
          node.log_fit + std::log(node.prior.jeffreys * node.volume);
      atoms.field(Atoms::factor)[i] = std::exp(node.prior.correction);
      atoms.field(Atoms::on_edge)[i] = node.log_fit < least_fit() + edge_width;
      for (int j = 0; j < d; ++j) atoms.coordinate(j)[i] = node.w[j];
      ++i;
    }
    return table;
  }

 private:
  double least_fit() const { return best_fit_ - plan_.depth; }
  double log_fit(const Slice& slice) const { return nodes_[slice.best].log_fit; }

  // No labeling has weight beyond this in coordinate `level`: the penalty outweighs all residuals,
  // or the intercept puts every row far on one side.
  double limit(int level, const Point& w) const {
    const double metric = design_.weights.metric[level];
    if (metric > 0) return absolute_sum_[level] / metric + margin / std::sqrt(metric);
    double reach = std::log(double(design_.size)) + 14;
    for (int j = 1; j < design_.dimension(); ++j) reach += largest_[j] * std::abs(w[j]);
    return reach;
  }

  Slice slice_at(int level, const Point& w) {
    const Index begin = std::ssize(nodes_);
    if (level > 0) {
      const Index best = sweep(level - 1, w);
      return {w[level], begin, std::ssize(nodes_), best};
    }
    if (begin >= plan_.budget) throw OverBudget{};
    throw_if_stopped();
    Node& node = nodes_.emplace_back();
    node.w = w;
    evaluate_(node, least_fit());
    best_fit_ = std::max(best_fit_, node.log_fit);
    return {w[0], begin, begin + 1, begin};
  }

  // A slice's step suits its narrowest part. A power mean stands in for that minimum, and fades
  // out towards the edge, because a step that jumps would spoil the trapezoid rule.
  double step(int level, const Slice& slice) const {
    const Index entry = packed(level, level);
    if (level == 0) return plan_.spacing * std::sqrt(nodes_[slice.begin].factor[entry]);
    double weights = 0, precisions = 0;
    for (Index i = slice.begin; i < slice.end; ++i) {
      const double precision = 1 / nodes_[i].factor[entry], square = precision * precision;
      const double fade = std::exp(6 * (nodes_[i].log_fit - log_fit(slice)) / plan_.depth);
      weights += fade * square * square;
      precisions += fade * square * square * precision;
    }
    return plan_.spacing * std::sqrt(weights / precisions);
  }

  // The slice's best point, moved by `by` in coordinate `level`; the inner ones follow by
  // regression.
  Point shifted(int level, const Slice& slice, double by) const {
    const Node& node = nodes_[slice.best];
    Point move{}, w = node.w;
    move[level] = by;
    for (int j = level; j >= 0; --j) {
      for (int i = j + 1; i <= level; ++i) move[j] -= node.factor[packed(i, j)] * move[i];
      w[j] += move[j];
    }
    return w;
  }

  // Steps both ways along one coordinate, until the slices' best fits are too low and falling. The
  // log-likelihood is concave, so that finds all of them from any start. Returns the best node.
  Index sweep(int level, Point start) {
    const double bound = limit(level, start);
    start[level] = std::clamp(start[level], -bound, bound);
    std::vector<Slice> slices{slice_at(level, start)};
    const double first_step = step(level, slices[0]);
    double step_behind = first_step, ends[2];
    for (const int side : {1, 0}) {
      double last_fit = side ? -HUGE_VAL : log_fit(slices[slices.size() - 1 - (slices.size() > 1)]);
      for (double here = first_step;;) {
        const Slice last = slices.back();
        // Going back, take the step that would lead here from the next slice: one smooth map.
        const double by = side ? here : -here * std::clamp(here / step_behind, 0.6, 1.6);
        ends[side] = last.position + by;
        const bool past_support = log_fit(last) < least_fit() && log_fit(last) <= last_fit;
        if (past_support || !(std::abs(ends[side]) <= bound)) break;
        slices.push_back(slice_at(level, shifted(level, last, by)));
        const double next = std::min(step(level, slices.back()), 2 * here);
        if (!side) step_behind = here;
        if (side && slices.size() == 2) step_behind = next;
        here = next;
        last_fit = log_fit(last);
      }
      std::ranges::reverse(slices);
    }
    assign_volumes(slices, ends[0], ends[1]);
    return std::ranges::max(slices, {}, [&](const Slice& slice) { return log_fit(slice); }).best;
  }

  // A slice's width is the derivative of position by index, here to fourth order.
  void assign_volumes(const std::vector<Slice>& slices, double before, double after) {
    const Index count = std::ssize(slices);
    const auto at = [&](Index i) {
      return i < 0 ? before : i < count ? slices[i].position : after;
    };
    for (Index i = 0; i < count; ++i) {
      double width = (at(i + 1) - at(i - 1)) / 2;
      if (i > 0 && i + 1 < count) {
        width *= std::max((8 - (at(i + 2) - at(i - 2)) / (2 * width)) / 6, 0.7);
      }
      for (Index n = slices[i].begin; n < slices[i].end; ++n) nodes_[n].volume *= width;
    }
  }

  const Design& design_;
  const GridPlan& plan_;
  Evaluate evaluate_;
  Point largest_{}, absolute_sum_{};
  std::vector<Node> nodes_;
  double best_fit_ = -HUGE_VAL;
};

template <int D, class S>
GridBuilder::Evaluate evaluator_in(const Design& design, const GridPlan& plan) {
  LocalGeometry<D, S> geometry(design, plan.labels, plan.until, plan.blur);
  std::optional<BallPrior<D>> ball;
  if (plan.ball) ball.emplace(plan.ball, 2 / std::sqrt(double(design.size)));
  return [geometry = std::move(geometry), ball](Node& node, double least_fit) mutable {
    Vector<D> w;
    std::copy_n(node.w.begin(), D, w.begin());
    node.log_fit = geometry.log_fit(w);
    Symmetric<D> resolution = geometry.resolution(w);
    if (ball) {
      const Vector<D> nearest = ball->nearest(w);
      const Whitening<D> whiten = geometry.whitening(nearest, ball->least_curvature);
      const auto local = ball->at(w, nearest, whiten);
      node.log_fit += local.log_falloff;
      resolution = combine(1, resolution, 1, local.resolution);
      if (node.log_fit >= least_fit) node.prior = geometry.prior(whiten);
      node.prior.jeffreys *= local.bump;
    } else if (node.log_fit >= least_fit) {
      node.prior = geometry.prior(geometry.whitening(w));
    }
    Factor<double, D> factor(D);
    std::ranges::copy(resolution, factor.entries.begin());
    factor.decompose();
    std::ranges::copy(factor.entries, node.factor.begin());
  };
}

template <int D>
GridBuilder::Evaluate evaluator(const Design& design, const GridPlan& plan) {
  // A ball holds the weights about as a penalty with its metric does. An intercept has neither.
  double least = HUGE_VAL;
  for (int j = 0; j < D; ++j) {
    const double held = design.weights.metric[j] + (plan.ball ? plan.ball[j] : 0);
    if (held > 0) least = std::min(least, held);
  }
  const bool single = double(design.size) < most_condition_in_single * least;
  return single ? evaluator_in<D, float>(design, plan) : evaluator_in<D, double>(design, plan);
}

}  // namespace

std::vector<double> build_grid(const Design& design, const GridPlan& plan) {
  const int d = design.dimension();
  if (d < 1 || d > largest_grid_dimension) throw std::invalid_argument("no grid of that dimension");
  constexpr std::array evaluators{evaluator<1>, evaluator<2>, evaluator<3>, evaluator<4>};
  try {
    return GridBuilder(design, plan, evaluators[d - 1](design, plan)).run();
  } catch (const OverBudget&) {
    return {};
  }
}

}  // namespace shtarkov

#include "solver/source_solver.hpp"

#include "loss/certified_loss.hpp"
#include "simd/double_double.hpp"
#include "solver/newton.hpp"

namespace shtarkov {
namespace {

// A weight held more tightly adds under 1e-16 nats; one held more loosely is free.
constexpr double pinned_metric = 1e36, free_metric = 1e-48;
// Under a smaller metric, the rounding of the entries alone can separate rows.
constexpr double tying_metric = 1e-32;
// The rounding of a sum of products in double-double precision.
constexpr double extended_rounding = 1e-30;
// As a ridge, this keeps the solver from chasing a tie that rounding broke, at 1e-16, and lets it
// resolve a near tie down to about 1e-13.
constexpr double extended_tie_ridge = 1e-26;
// Two roundings of an entry, and as much again for the dual point's own spread.
constexpr double near_tie_resolution = 4e-16;
// An interval wider than this could not tell that a tie had been broken.
constexpr double largest_error_to_close = 0.02;
// On more rows than this, near ties alone are not worth the time of double-double precision.
constexpr Index most_extended_rows = 256;
// A solve that needs more than this in double precision is going nowhere.
constexpr int most_double_evaluations = 150;

// The entry of least magnitude, if subtracting it from the whole column is exact; otherwise zero.
double exact_origin(const Source& source, Index size, int j) {
  const auto entry = [&](Index t) { return source.entries[t * source.columns + j]; };
  double origin = entry(0);
  for (Index t = 1; t < size; ++t)
    origin = std::abs(entry(t)) < std::abs(origin) ? entry(t) : origin;
  for (Index t = 0; t < size; ++t) {
    if (entry(t) - (entry(t) - origin) != origin) return 0;
  }
  return origin;
}

// The source's columns, the intercept's first, each scaled by a power of two to a largest entry
// near 1.
struct ScaledSource {
  std::vector<double> entries, metric;

  explicit ScaledSource(const Design& design) {
    const Source& source = design.source;
    std::vector<std::vector<double>> columns;
    if (source.intercept) columns.emplace_back(design.size, 1.0), metric.push_back(0);
    for (int j = 0; j < source.columns; ++j) {
      const double origin = source.intercept ? exact_origin(source, design.size, j) : 0;
      std::vector<double> column(design.size);
      double largest = 0;
      for (Index t = 0; t < design.size; ++t) {
        column[t] = source.entries[t * source.columns + j] - origin;
        largest = std::max(largest, std::abs(column[t]));
      }
      if (largest == 0) continue;
      const double held = std::pow(std::ldexp(source.metric_root, -std::ilogb(largest)), 2);
      if (held > pinned_metric) continue;
      const double tied_to_origin = held < tying_metric ? tie_resolution * std::abs(origin) : 0;
      for (double& entry : column) {
        entry = std::abs(entry) <= tied_to_origin ? 0 : std::ldexp(entry, -std::ilogb(largest));
      }
      columns.push_back(std::move(column));
      metric.push_back(held < free_metric ? 0 : held);
    }
    for (Index t = 0; t < design.size; ++t) {
      for (const auto& column : columns) entries.push_back(column[t]);
    }
  }

  Design view(const Design& design) const {
    WeightClass weights{metric.data(), int(metric.size()), design.source.ball};
    weights.ball = weights.ball && !weights.unbounded();
    Design scaled(entries.data(), design.size, weights, design.counts);
    scaled.label_errors = design.label_errors;
    return scaled;
  }
};

// One precision.
template <class V>
struct Attempt {
  CertifiedLoss<V> loss;
  Newton<V> newton;
  NewtonOptions options;

  Attempt(const Design& design, const RowAccuracy& accuracy, const NewtonOptions& options)
      : loss(design, accuracy), newton(design.weights), options(options) {}

  void solve(const double* labels, int count, const std::vector<int>& chosen, double* objectives,
             double* errors) {
    for (std::size_t first = 0; first < chosen.size(); first += lanes<V>) {
      throw_if_stopped();
      const auto labeling = [&](int lane) {
        return chosen[std::min(first + lane, chosen.size() - 1)];
      };
      for (std::size_t t = 0; t < loss.labels.size(); ++t) {
        Pack<double> row{};
        for (int lane = 0; lane < lanes<V>; ++lane) row[lane] = labels[t * count + labeling(lane)];
        loss.labels[t] = V(row);
      }
      newton.restart(V{} <= V{});
      const NewtonResult<V> result = newton.solve(loss, options);
      for (int lane = 0; lane < lanes<V>; ++lane) {
        double &objective = objectives[labeling(lane)], &error = errors[labeling(lane)];
        // A result outside the earlier interval has broken a tie.
        const bool strays =
            std::abs(result.objective[lane] - objective) > error + result.error[lane];
        if (result.error[lane] < error && !strays)
          objective = result.objective[lane], error = result.error[lane];
      }
    }
  }
};

}  // namespace

struct SourceSolver::State {
  ScaledSource source;
  Design rows;
  // Under a penalty the entries are exact, unless the basis has already let them tie.
  bool ties;
  int tied_coordinates;
  double resolution;
  // Near ties, and ties among nearly redundant columns, are finer than double precision can see.
  bool needs_extended;
  double acceptable;
  Attempt<Pack<double>> plain;
  Attempt<DoubleDouble> extended;
  // Far along a near tie, the slope that is left is as small as that of a tie broken by rounding.
  // This one follows it further.
  Attempt<DoubleDouble> closing;

  State(const Design& design, double tolerance, double largest_rounding)
      : source(design),
        rows(source.view(design)),
        ties(design.resolves_ties ||
             std::ranges::count_if(source.metric, [](double held) { return held < tying_metric; }) >
                 design.source.intercept),
        tied_coordinates(ties ? rows.columns : design.source.intercept),
        resolution(design.source.near_ties ? near_tie_resolution : tie_resolution),
        needs_extended(ties && (design.source.nearly_redundant ||
                                (design.source.near_ties && design.size <= most_extended_rows))),
        acceptable(tolerance + largest_rounding),
        plain(rows,
              {machine_epsilon<double> * (4 + std::sqrt(double(rows.size)) / 4), true,
               tied_coordinates},
              {.tolerance = tolerance,
               .largest_rounding = largest_rounding,
               .max_evaluations = most_double_evaluations}),
        extended(rows,
                 {extended_rounding, true, tied_coordinates,
                  ties ? resolution : 100 * extended_rounding},
                 {.tolerance = tolerance,
                  .relative_ridge = ties ? extended_tie_ridge : extended_rounding}),
        closing(rows, {extended_rounding, true, tied_coordinates, resolution, true},
                {.tolerance = tolerance, .relative_ridge = extended_rounding}) {}
};

SourceSolver::SourceSolver(const Design& design, double tolerance, double largest_rounding)
    : state_(std::make_unique<State>(design, tolerance, largest_rounding)) {}

SourceSolver::~SourceSolver() = default;

void SourceSolver::refine(const double* labels, int count, double* objectives, double* errors) {
  const auto unsettled = [&](double largest) {
    std::vector<int> chosen;
    for (int k = 0; k < count; ++k) {
      if (errors[k] > state_->acceptable && errors[k] <= largest) chosen.push_back(k);
    }
    return chosen;
  };
  if (!state_->needs_extended)
    state_->plain.solve(labels, count, unsettled(INFINITY), objectives, errors);
  state_->extended.solve(labels, count, unsettled(INFINITY), objectives, errors);
  // At the finer resolution, what the last attempt could not certify as a tie is not one.
  const double closed = state_->resolution < tie_resolution ? INFINITY : largest_error_to_close;
  if (state_->ties) state_->closing.solve(labels, count, unsettled(closed), objectives, errors);
}

}  // namespace shtarkov

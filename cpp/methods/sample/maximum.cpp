#include "methods/sample/maximum.hpp"

#include "methods/sample/echelon.hpp"
#include "solver/certified.hpp"

namespace shtarkov::sampling {
namespace {

// A slope that comes of the rows' rounding promises 1e-6 nats over this many roundings.
constexpr double roundings_resolved = 1000;
// A row is in a span if no more than this many roundings of it are left.
constexpr double roundings_in_span = 50;
// Pure rows that overlap lose at least log 2, and separable ones lose nothing.
constexpr double separated_loss = 0.5, separation_tolerance = 0.1;

// `is_perfect` on the caller's own columns, which is how `count_perfect` judges ties when the basis
// does not resolve them. Returns nothing if the fit fails.
std::optional<bool> is_perfect_on_source(Design design, const Labels& labels) {
  Echelon echelon({design.source.entries, design.size, design.source.columns},
                  design.source.intercept);
  const auto is_mixed = [&](Index t) { return labels.is_mixed(t / width)[t % width] != 0; };
  int mixed = 0;
  for (Index t = 0; t < design.size; ++t) {
    if (!is_mixed(t)) continue;
    if (!echelon.is_outside(t)) return false;
    echelon.pick(mixed++, t);
  }
  std::vector<double> entries, signs;
  for (Index t = 0; t < design.size; ++t) {
    if (is_mixed(t)) continue;
    if (!echelon.is_outside(t)) return false;
    for (int j = 0; j < echelon.dimension(); ++j) entries.push_back(echelon.left(j));
    signs.push_back(labels.ones.at(t) > 0);
  }
  if (signs.empty()) return true;
  design.size = std::ssize(signs), design.counts = nullptr;
  // Any penalty is negligible on the caller's scale, but would not be on that of these entries.
  design.source = {entries.data(), echelon.dimension(),           false, 0,
                   false,          design.source.nearly_redundant};
  double loss = 0, error = INFINITY;
  SourceSolver(design, separation_tolerance / 2, separation_tolerance / 2)
      .refine(signs.data(), 1, &loss, &error);
  return error <= separation_tolerance ? std::optional(loss < separated_loss) : std::nullopt;
}

// `minimum` if its error is within the tolerance. Otherwise the minimum by the lane solver, which
// can turn to the caller's own columns. `factor` multiplies the metric.
Minimum certified(Minimum minimum, Design design, const double* ones, double factor,
                  double tolerance) {
  if (minimum.error <= tolerance) return minimum;
  std::vector<double> metric(design.weights.metric, design.weights.metric + design.columns);
  for (double& entry : metric) entry *= factor;
  design.weights.metric = metric.data();
  design.source.metric_root *= std::sqrt(factor);
  CertifiedSolver<double> solver(design, tolerance / 2, tolerance / 2);
  solver.loss.labels.assign(ones, ones + design.size);
  const auto [value, error] = solver.solve();
  return error < minimum.error ? Minimum{value, error} : minimum;
}

// `w` is a guess at the boundary.
bool is_perfect(const Design& design, const Labels& labels, Vector w) {
  if (design.source.entries && !design.resolves_ties) {
    if (const auto found = is_perfect_on_source(design, labels)) return *found;
  }
  const int d = design.columns;
  const auto ignore = [](int, double) {};
  Matrix basis(d, d);
  int mixed = 0;
  double error = design.row_error;  // relative, of what is left of a row
  // Takes the basis out of row t. Returns the share that is left, or 0 if that is only rounding.
  const auto reduce = [&](Index t, Vector& row) {
    row = Vector(d, design.row(t));
    const double length = std::sqrt(dot(row, row));
    const double share = orthogonalize(row, basis, mixed, ignore) / length;
    return share > roundings_in_span * error ? share : 0;
  };
  Vector row;
  std::vector<Index> pure;
  for (Index t = 0; t < design.size; ++t) {
    if (!labels.is_mixed(t / width)[t % width]) {
      pure.push_back(t);
      continue;
    }
    const double share = mixed < d ? reduce(t, row) : 0;
    if (share == 0) return false;
    error = std::max(error, design.row_error / share);
    add_multiple(basis[mixed++], 1 / std::sqrt(dot(row, row)), row);
  }
  if (pure.empty()) return true;

  std::vector<double> entries;
  for (Index t : pure) {
    if (reduce(t, row) == 0) return false;
    entries.insert(entries.end(), &row.at(0), &row.at(0) + d);
  }
  Design left(entries.data(), std::ssize(pure), design.weights);
  left.row_error = error;
  const Columns columns(left);
  Labels signs(columns);
  for (Index i = 0; i < left.size; ++i) signs.ones.at(i) = labels.ones.at(pure[i]) > 0;
  Gram gram(columns);
  LabelingFit fit(signs, gram, resolution(left));
  orthogonalize(w, basis, mixed, ignore);
  fit.w = w;
  const Minimum minimum =
      fit.penalized({Precision(Root(d)), Vector(d)}, 1, separation_tolerance, separated_loss);
  return certified(minimum, left, &signs.ones.at(0), 1, separation_tolerance).value <
         separated_loss;
}

// A loss under `enough` was reached, and needs no certificate.
Minimum certify(Minimum minimum, const Design& design, const Labels& labels,
                const FitOptions& options, double enough) {
  if (options.refits && minimum.value >= enough) minimum.error = minimum.value;
  return certified(minimum, design, numbers(labels.ones), options.factor, options.tolerance);
}

}  // namespace

// A column with two scales has real slopes as small as rounding, and a penalty bounds the false
// ones.
double resolution(const Design& design) {
  const bool is_needed = design.resolves_ties || design.weights.unbounded();
  return is_needed ? roundings_resolved * design.row_error : 0;
}

Minimum minimum_of(const Design& design, const Labels& labels, LabelingFit& fit,
                   const Gaussian& metric, const FitOptions& options, double& multiplier) {
  // With no penalty, a loss below log 2 puts every row on its own side, and the infimum is zero.
  const double separated = design.weights.unbounded() ? 0.69 : 0;
  Minimum minimum = design.weights.ball
                        ? fit.constrained(metric, options.factor, multiplier, options.tolerance)
                        : fit.penalized(metric, options.factor, options.tolerance, separated);
  minimum = certify(minimum, design, labels, options, separated);
  return minimum.value + minimum.error < separated ? Minimum{0, 0} : minimum;
}

std::optional<Minimum> minimum_unless_perfect(const Design& design, const Labels& labels,
                                              LabelingFit& fit, const Gaussian& metric,
                                              const FitOptions& options) {
  const double saturated = labels.saturated_loss();
  const auto fit_until = [&](double enough) {
    const Minimum minimum = fit.penalized(metric, 1, options.tolerance, enough);
    return certify(minimum, design, labels, options, enough);
  };
  const Minimum minimum = fit_until(saturated + nearly_perfect);
  if (!(minimum.value < saturated + nearly_perfect)) return minimum;
  if (saturated == 0 || is_perfect(design, labels, fit.w)) return std::nullopt;
  return fit_until(0);
}

}  // namespace shtarkov::sampling

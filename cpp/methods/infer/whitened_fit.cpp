#include "methods/infer/whitened_fit.hpp"

namespace shtarkov {
namespace {

// Errors of the objective. An estimate is off by the root of that, in standard errors.
constexpr double rough_tolerance = 1e-4, mode_tolerance = 1e-16;
// A factor with more rounding error than this leaves the rows imperfectly whitened. Each round
// gains about seven digits.
constexpr double well_conditioned = 1e-8;
constexpr int most_whitenings = 4;

}  // namespace

WhitenedFit::WhitenedFit(const Dataset& data, bool penalized, Vector start)
    : rows(data), loss(rows, penalized), point{std::move(start), INFINITY, false} {
  whiten();
}

std::vector<Vector> WhitenedFit::normals(const std::vector<int>& coefficients) const {
  std::vector<Vector> found;
  for (int j : coefficients) found.push_back(rows.coefficient(j).normal);
  return found;
}

void WhitenedFit::whiten() {
  FirthLoss plain(rows, false);
  Factor<double> factor(rows.dimension());
  Vector gradient(rows.dimension());
  for (int round = 0; round < most_whitenings; ++round) {
    plain.evaluate(point.w.data(), gradient.data(), factor.entries.data());
    factor.decompose();
    rows.whiten(factor);
    whiten_point(factor, point.w);
    if (factor.uncertainty < well_conditioned) break;
  }
}

void WhitenedFit::minimize(const std::vector<int>& fixed, double value, double tolerance,
                           double ceiling) {
  for (int round = 1;; ++round) {
    const double held = value == 0 ? 0 : value / rows.coefficient(fixed[0]).scale;
    const double highest = std::min(ceiling + offset(), FirthLoss::undefined);
    Restricted restricted(loss, normals(fixed));
    point = restricted.minimize(point.w, held, tolerance, highest);
    restricted.improve(point, tolerance);
    if (point.converged || !(point.value < highest) || round == most_whitenings) return;
    whiten();
    loss.expire_penalty_hessian();
  }
}

std::unique_ptr<WhitenedFit> mode_from(const Dataset& data, bool penalized, Vector start) {
  auto fit = std::make_unique<WhitenedFit>(data, penalized, std::move(start));
  fit->minimize({}, 0, rough_tolerance, INFINITY);
  fit->whiten();
  fit->loss.expire_penalty_hessian();
  fit->point = Restricted(fit->loss, {}).minimize(fit->point.w, 0, mode_tolerance);
  return fit;
}

// Firth's objective can have two modes where a few rows lie far out: one near zero, at which those
// rows still carry information, and one near the maximum-likelihood fit, at which they do not.
// Otherwise the two fits are well within a standard error of each other in each coordinate.
std::unique_ptr<WhitenedFit> find_mode(const Dataset& data, bool penalized,
                                       const double* likeliest) {
  const int d = data.dimension();
  const Vector start = likeliest ? Vector(likeliest, likeliest + d) : Vector(d);
  if (!penalized) return mode_from(data, false, start);
  auto fit = mode_from(data, true, Vector(d));
  const Vector apart = plus_multiple(fit->rows.coordinates(start), -1, fit->point.w);
  if (likeliest && !(fit->point.converged && dot(apart, apart) < d)) {
    auto other = mode_from(data, true, start);
    if (other->objective() < fit->objective()) return other;
  }
  return fit;
}

}  // namespace shtarkov

#include "methods/infer/whitened_fit.hpp"

namespace shtarkov {
namespace {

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
    point = Restricted(loss, normals(fixed)).minimize(point.w, held, tolerance, highest);
    if (point.converged || !(point.value < highest) || round == most_whitenings) return;
    whiten();
    loss.expire_penalty_hessian();
  }
}

}  // namespace shtarkov

#include "methods/infer/restricted.hpp"

#include <random>

#include "methods/infer/other_minima.hpp"

namespace shtarkov {
namespace {

// The penalty's Hessian may be some evaluations old. This is more than it is then off by, unless
// the solve is slow enough to renew it.
constexpr double stale_hessian_error = 0.1;
// Where the Hessian is indefinite, multiples of the information in this range are added until it is
// not.
constexpr double least_damping = 0.3, most_damping = 10;
// The forms that are held have fixed a margin that is left with less variance than this.
constexpr double fixed_variance = 0.05;
constexpr double search_tolerance = 1e-4;  // enough to tell minima apart
constexpr double distinct = 10 * search_tolerance;
// A move puts other rows on the wrong side, and may still end lower. Past this rise it seldom does.
constexpr double highest_search_start = 1000;
// Minima that differ in several rows at once are found from starts scattered over these multiples
// of the coefficients and this many standard errors, and by moves from the minima that those reach
// within `nearly_lowest`. They were set against a search with many more starts.
constexpr double least_stretch = 0.5, most_stretch = 2.5, widest_scatter = 3, nearly_lowest = 3;

}  // namespace

Restricted::Restricted(FirthLoss& loss, std::vector<Vector> normals)
    : loss_(loss),
      d_(loss.rows().dimension()),
      gradient_(d_),
      hessian_(packed(d_)),
      trial_(d_),
      newton_({Vector(d_).data(), d_, false}) {
  for (Vector& given : normals) {
    Vector normal = projected(projected(std::move(given)));  // twice is enough (Kahan)
    normals_.push_back(plus_multiple(Vector(d_), 1 / length(normal), normal));
  }
}

ProfilePoint Restricted::minimize(const Vector& start, double held, double tolerance,
                                  double ceiling) {
  ceiling_ = ceiling;
  held_ = held;
  least_value_ = INFINITY;
  std::ranges::copy(projected(start), newton_.w.begin());
  const auto result =
      newton_.solve(*this, {.tolerance = tolerance,
                            .relative_tolerance = tolerance * 1e-12,
                            .hessian_error = loss_.penalized() * stale_hessian_error});

  const bool converged = result.converged && least_value_ < ceiling && result.decrease >= 0;
  return {point_of(newton_.w.data()), converged ? result.objective : least_value_, converged};
}

bool Restricted::improve(ProfilePoint& point, double tolerance) {
  if (!loss_.penalized() || !point.converged) return false;
  const double first_value = point.value;
  for (bool lower = true; lower;) {
    std::vector<Vector> starts;
    for (const MarginChange& move : moves_to_other_minima(loss_)) {
      Vector direction = projected(loss_.rows().row(move.row));
      const double variance = newton_.factor.solve(direction.data());
      if (variance > fixed_variance)
        starts.push_back(plus_multiple(point.w, move.change / variance, direction));
    }
    if (starts.empty()) break;
    const FirthLoss::PenaltyHessian nearby = loss_.penalty_hessian;
    lower = false;
    for (const Vector& start : starts) {
      ProfilePoint other =
          minimize(start, held_, search_tolerance, point.value + highest_search_start);
      if (other.converged && other.value < point.value - distinct)
        point = std::move(other), lower = true;
    }
    if (!lower) loss_.penalty_hessian = nearby;
    point = minimize(point.w, held_, tolerance);
  }
  return point.value < first_value - clearly_lower;
}

bool Restricted::improve_widely(ProfilePoint& point, double tolerance) {
  const double first_value = point.value;
  improve(point, tolerance);
  if (!loss_.penalized() || !point.converged) return false;
  Vector met;  // the values of the minima from which moves have been tried
  for (bool lower = true; lower;) {
    const int count = scattered_starts(loss_);
    if (count == 0) break;
    met.push_back(point.value);
    std::vector<Vector> starts;
    for (int number = 0; number < count; ++number) starts.push_back(scattered(point.w, number));
    lower = false;
    for (const Vector& start : starts) {
      ProfilePoint other =
          minimize(start, held_, search_tolerance, point.value + highest_search_start);
      if (!other.converged) continue;
      const auto is_same = [&](double value) { return std::abs(other.value - value) < distinct; };
      if (std::ranges::any_of(met, is_same)) continue;
      met.push_back(other.value);
      if (other.value < point.value + nearly_lowest) improve(other, search_tolerance);
      if (other.converged && other.value < point.value - distinct)
        point = std::move(other), lower = true;
    }
    point = minimize(point.w, held_, tolerance);
    if (lower) improve(point, tolerance);
    if (!point.converged) return false;
  }
  return point.value < first_value - clearly_lower;
}

// Rows' scores with random signs have the information as their variance, so the step that answers
// them is about a standard error in every direction. The signs depend on `number` alone.
Vector Restricted::scattered(const Vector& w, int number) {
  std::mt19937 bits(number);
  const auto uniform = [&] { return double(bits()) / double(bits.max()); };
  Vector push(d_);
  for (Index t = 0; t < loss_.rows().size(); ++t) {
    const double margin = loss_.margin(t);
    const double deviation = std::sqrt(loss_.rows().count(t) / (2 + 2 * std::cosh(margin)));
    push = plus_multiple(std::move(push), bits() % 2 ? deviation : -deviation, loss_.rows().row(t));
  }
  push = projected(std::move(push));
  newton_.factor.solve(push.data());
  const double stretch = least_stretch + uniform() * (most_stretch - least_stretch);
  return plus_multiple(plus_multiple(Vector(d_), stretch, w), widest_scatter * uniform(), push);
}

void Restricted::differentiate(ProfilePoint& point) {
  const Vector& normal = normals_.front();
  const Vector column = symmetric_product(hessian_.data(), normal);
  point.slope = dot(normal, gradient_) + dot(column, plus_multiple(point.w, -1, at_));
  Vector response = projected(column);
  point.curvature = dot(normal, column) - newton_.factor.solve(response.data());
  point.tangent = plus_multiple(normal, -1, response);
}

double Restricted::evaluate(const double* v, double* gradient, double* hessian) {
  at_ = point_of(v);
  const double value = loss_.evaluate(at_.data(), gradient_.data(), hessian_.data());
  std::ranges::copy(projected(gradient_), gradient);
  least_value_ = std::min(least_value_, value);
  if (!(least_value_ < ceiling_)) std::fill_n(gradient, d_, 0);  // which ends the solve
  const Vector& information = loss_.information();
  if (!hessian) return value;
  project_hessian(hessian);
  for (double damping = least_damping; loss_.penalized() && !is_positive_definite(hessian);
       damping *= 2) {
    if (damping > most_damping) std::ranges::fill(hessian_, 0);
    add_multiple(damping, information.data(), hessian_.data(), packed(d_));
    project_hessian(hessian);
    if (damping > most_damping) break;
  }
  return value;
}

Vector Restricted::projected(Vector v) const {
  for (const Vector& normal : normals_) add_multiple(-dot(normal, v), normal.data(), v.data(), d_);
  return v;
}

Vector Restricted::point_of(const double* v) const {
  Vector w = projected(Vector(v, v + d_));
  return held_ == 0 ? w : plus_multiple(std::move(w), held_, normals_.front());
}

// P H P, with a curvature of its own along each normal. A ridge of the size of its rounding keeps
// steps short in directions whose curvature has been lost.
void Restricted::project_hessian(double* hessian) const {
  std::ranges::copy(hessian_, hessian);
  double largest = 0;
  for (int j = 0; j < d_; ++j) largest = std::max(largest, loss_.information()[packed(j, j)]);
  for (const Vector& normal : normals_) {
    Vector column = symmetric_product(hessian, normal);
    add_multiple(-(dot(normal, column) + largest) / 2, normal.data(), column.data(), d_);
    for (Index i = 0; i < d_; ++i) {
      double* row = hessian + packed(i);
      for (Index j = 0; j <= i; ++j) row[j] -= normal[i] * column[j] + column[i] * normal[j];
    }
  }
  for (int j = 0; j < d_; ++j) hessian[packed(j, j)] += 16 * machine_epsilon<double> * largest;
}

bool Restricted::is_positive_definite(const double* hessian) {
  // In whitened coordinates it is usually near the identity, which proves it with no factorization.
  double squares = 2 * dot(hessian, hessian, packed(d_));
  for (int j = 0; j < d_; ++j) {
    const double diagonal = hessian[packed(j, j)];
    if (!(diagonal > 0)) return false;
    squares += 1 - diagonal * (2 + diagonal);
  }
  if (squares < 1) return true;
  std::copy_n(hessian, packed(d_), trial_.entries.begin());
  trial_.decompose();
  return trial_.uncertainty < 1;
}

}  // namespace shtarkov

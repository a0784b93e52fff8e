#include "methods/fit/first_order.hpp"

#include <Eigen/Cholesky>

#include "solver/ridge.hpp"

namespace shtarkov {
namespace {

using Eigen::MatrixXf;
using Eigen::VectorXd;

// With fewer columns a Hessian costs only a few passes; with fewer rows, L-BFGS takes many steps.
constexpr int least_columns = 64, least_rows_per_column = 5;
// Columns are not standardized before their products, so these must not cancel or overflow.
constexpr double largest_shift = 1e3, largest_factor = 1e100;
// L-BFGS goes on only if its first steps bring the gain to this share of the loss.
constexpr int trial_steps = 12;
constexpr double trial_tolerance = 1e-5;
constexpr int columns_per_step = 10;  // a Hessian costs about one step for this many columns
// L-BFGS understates the gain that is left in a weak direction, by up to the inverse of this.
constexpr double goal_share = 0.2;
// Random rows, a quarter more than there are columns, have a least eigenvalue of 1% of their mean.
// Below a tenth of that, the steps may have missed a weak direction.
constexpr double rows_per_column = 1.25, least_eigenvalue_share = 1e-3;
constexpr int spare_rows = 48;
constexpr Index rows_in_update = 256;  // of the Hessian, between looks at Ctrl-C
constexpr int candidates_per_row = 2;  // the rows taken are those of the larger curvatures

bool suits(const Dataset& data) {
  for (int j = 0; j < data.columns; ++j) {
    const double factor = data.factor[j];
    if (factor * largest_factor < 1 || factor > largest_factor) return false;
    if (std::abs(data.centre[j]) * factor > largest_shift) return false;
  }
  return data.columns >= least_columns && data.size >= least_rows_per_column * data.columns &&
         !data.offsets && data.stride == 1;
}

// The proof of overlap in fit.cpp holds with the Hessian H of any of the rows, and so needs only
// that its least eigenvalue is above 4 |gradient| times the largest norm of a row.
bool few_rows_prove_overlap(const Dataset& data, const VectorXd& w, double gradient_norm) {
  const int d = data.dimension();
  const Index taken = Index(rows_per_column * d) + spare_rows;
  const auto centre = VectorXd::Map(data.centre, data.columns),
             factor = VectorXd::Map(data.factor, data.columns);
  const VectorXd coef = w.tail(data.columns).cwiseProduct(factor);
  const double intercept = (data.intercept ? w[0] : 0) - coef.dot(centre);
  std::vector<std::pair<double, Index>> candidates;  // the root of a row's curvature, and the row
  for (Index k = 0; k < candidates_per_row * taken; ++k) {
    const Index t = k * data.size / (candidates_per_row * taken);
    const double z = intercept + VectorXd::Map(data.row(t), data.columns).dot(coef);
    candidates.emplace_back(std::sqrt(data.count(t)) / (2 * std::cosh(z / 2)), t);
  }
  std::ranges::sort(candidates, std::greater{});
  // Single precision moves an eigenvalue by about 1e-7 sqrt(d) of their mean, far under the share.
  MatrixXf hessian = MatrixXf::Zero(d, d), rows(d, rows_in_update);
  for (Index first = 0; first < taken; first += rows_in_update) {
    throw_if_stopped();
    const Index count = std::min(rows_in_update, taken - first);
    for (Index k = 0; k < count; ++k) {
      const auto [root, t] = candidates[first + k];
      const auto x = VectorXd::Map(data.row(t), data.columns);
      rows(0, k) = float(root);
      rows.col(k).tail(data.columns) = (root * (x - centre).cwiseProduct(factor)).cast<float>();
    }
    hessian.selfadjointView<Eigen::Lower>().rankUpdate(rows.leftCols(count));
  }
  const double needed = 4 * data.largest_row_norm * gradient_norm;
  hessian.diagonal().array() -= float(needed + least_eigenvalue_share * hessian.diagonal().mean());
  return Eigen::LLT<Eigen::Ref<MatrixXf>>(hessian).info() == Eigen::Success &&
         hessian.diagonal().allFinite();
}

}  // namespace

std::optional<Solution> fit_first_order(const Dataset& data, double tolerance, int threads) {
  if (!suits(data)) return {};
  const double total = data.total_count();
  const std::vector<double> free(data.columns, -INFINITY);
  const VectorXd squares =
      total * VectorXd::Map(data.factor, data.columns).array().square().inverse();
  const Matrix X{Matrix::Layout::row_major, data.entries, data.size, data.columns, data.counts};
  Ridge ridge({{X, data.labels, 2, data.intercept, data.centre}, free.data(), squares.data()},
              threads);
  if (!ridge.minimize(0, trial_tolerance * total, trial_steps)) return {};
  const double goal = goal_share * tolerance * std::max(ridge.objective(), 1.0);
  const bool converged = ridge.minimize(0, goal, 2 * trial_steps + data.columns / columns_per_step);

  // Ridge has the intercept last, and the columns in their own units.
  const auto standardized = [&](const Ridge::Weights& vector, int power) {
    VectorXd result(data.dimension());
    result[0] = numbers(vector)[data.columns];
    for (int j = 0; j < data.columns; ++j) {
      result[data.intercept + j] = numbers(vector)[j] * std::pow(data.factor[j], power);
    }
    return result;
  };
  const VectorXd w = standardized(ridge.weights(), -1),
                 evaluated = standardized(ridge.evaluated(), -1);
  const bool proved = converged && few_rows_prove_overlap(data, evaluated,
                                                          standardized(ridge.gradient(), 1).norm());
  return Solution{.w = {w.begin(), w.end()},
                  .loss = ridge.objective(),
                  .least_margin = NAN,
                  .converged = proved,
                  .separated = false,
                  .binding = false,
                  .overlaps = proved,
                  .uncertainty = 0,
                  .objective = ridge.objective()};
}

}  // namespace shtarkov

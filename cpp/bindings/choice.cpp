#include "bindings/common.hpp"
#include "methods/choice/criterion.hpp"
#include "methods/choice/posterior.hpp"
#include "methods/choice/predictive.hpp"

namespace shtarkov::bindings {
namespace {

// A view of a NumPy array or a SciPy CSR matrix, which keeps any converted arrays alive.
struct MatrixView : Matrix {
  MatrixView(const py::handle& X, const OptionalArray& row_counts, bool may_be_column_major) {
    std::tie(size, columns) = X.attr("shape").cast<std::pair<Index, int>>();
    counts = sized(counts_ = row_counts, size);
    if (!py::isinstance<py::array>(X)) {
      layout = Layout::sparse;
      entries_ = X.attr("data").cast<Array>();
      starts = (starts_ = X.attr("indptr").cast<ArrayOf<std::int64_t>>()).data();
      positions = (positions_ = X.attr("indices").cast<ArrayOf<std::int32_t>>()).data();
    } else if (may_be_column_major && (X.cast<py::array>().flags() & py::array::f_style)) {
      layout = Layout::column_major;
      entries_ = X.attr("T").cast<Array>();
    } else {
      layout = Layout::row_major;
      entries_ = X.cast<Array>();
    }
    entries = entries_->data();
  }

 private:
  OptionalArray entries_, counts_;
  ArrayOf<std::int64_t> starts_;
  ArrayOf<std::int32_t> positions_;
};

// (rows, labels, counts, classes, intercept, centre, log_metric, squares).
using RidgeArrays =
    std::tuple<py::object, Array, OptionalArray, int, bool, OptionalArray, Array, Array>;

// (eigenvalues, multiplicities, impurity)
using ComplexityArrays = std::tuple<Array, Array, double>;

Complexity as_complexity(const ComplexityArrays& arrays) {
  const auto& [eigenvalues, multiplicities, impurity] = arrays;
  const std::size_t count = eigenvalues.size();
  return {{eigenvalues.data(), count}, {sized(multiplicities, count), count}, impurity};
}

ArrayOf<double> to_vector(std::vector<double>&& values) {
  const Index size = std::ssize(values);
  return to_array(std::move(values), {size});
}

py::tuple fit_ridge(const RidgeArrays& arrays, const std::optional<ComplexityArrays>& complexity,
                    double log_variance, double path_tolerance, double tolerance, int threads) {
  const auto& [X, labels, counts, classes, intercept, centre, log_metric, squares] = arrays;
  const MatrixView matrix(X, counts, true);
  const Index d = matrix.columns;
  const LabelledRows rows{matrix, sized(labels, matrix.size), classes, intercept, sized(centre, d)};
  const RidgeProblem problem{rows, sized(log_metric, d), sized(squares, d)};
  const std::optional<Complexity> charged =
      complexity ? std::optional(as_complexity(*complexity)) : std::nullopt;
  const Index K = rows.outputs();

  PenaltyChoice choice{NAN, log_variance, 0, NAN, true};
  std::vector<double> w, outputs(K * rows.size);
  double curvature = 0;
  run_released(threads, [&] {
    Ridge ridge(problem, threads);
    if (charged) choice = choose_penalty(ridge, *charged, path_tolerance);
    choice.converged = choice.converged && ridge.minimize(choice.log_variance, tolerance);
    choice.fit = ridge.objective();
    Ridge::Weights gradient;
    ridge.loss().evaluate(ridge.weights(), gradient, outputs.data());
    curvature = ridge.loss().mean_curvature();
    w.assign(numbers(ridge.weights()), numbers(ridge.weights()) + (d + 1) * K);
  });
  return py::make_tuple(to_array(std::move(w), {d + 1, K}),
                        to_array(std::move(outputs), {K, rows.size}), curvature, choice.fit,
                        choice.log_variance, choice.deviation, choice.length, choice.converged);
}

// Python's Predictive.
using PredictiveArrays =
    std::tuple<Array, Array, Array, double, int, Array, Array, double, double, bool, bool>;

py::tuple predict_rows_averaged(const PredictiveArrays& arrays, const py::handle& X,
                                bool probabilities, int threads) {
  const auto& [columns, constants, origin, far_centre, far_columns, loadings, shares, radial,
               sharpness, normal, triangular] = arrays;
  const MatrixView matrix(X, std::nullopt, false);
  const Index d = matrix.columns, Q = constants.size();
  const int projections = int(loadings.shape(1)), components = int(loadings.shape(0));
  const Predictive model{sized(columns, d * (2 + Q)),
                         constants.data(),
                         sized(origin, Q + 1),
                         far_centre,
                         far_columns,
                         int(Q - projections),
                         projections,
                         loadings.data(),
                         sized(shares, components),
                         components,
                         radial,
                         sharpness,
                         normal,
                         triangular};
  Array results({matrix.size, Index(std::max(model.outputs(), 1 + probabilities))});
  double* to = results.mutable_data();
  bool finite = false;
  run_released(threads,
               [&] { finite = predict_averaged(model, matrix, probabilities, to, threads); });
  return py::make_tuple(results, finite);
}

}  // namespace

const Registration choice_bindings([](py::module_& module) {
  module.def("fit_ridge", &fit_ridge, "problem"_a, "complexity"_a, "log_variance"_a,
             "path_tolerance"_a, "tolerance"_a, "threads"_a);
  module.def("predict_averaged", &predict_rows_averaged, "predictive"_a, "X"_a, "probabilities"_a,
             "threads"_a);

  module.def(
      "scale_for_penalty",
      [](const py::handle& X, const OptionalArray& counts, bool intercept, int threads) {
        const MatrixView matrix(X, counts, false);
        PenaltyScaling scaling;
        run_released(threads, [&] { scaling = scale_for_penalty(matrix, intercept); });
        return std::tuple{to_vector(std::move(scaling.centre)),
                          to_vector(std::move(scaling.factor)),
                          to_vector(std::move(scaling.spread))};
      },
      "X"_a, "counts"_a, "intercept"_a, "threads"_a);

  module.def(
      "complexity_at",
      [](const ComplexityArrays& complexity, double log_variance) {
        return as_complexity(complexity).at(broadcast<Pack<double>>(log_variance))[0];
      },
      "complexity"_a, "log_variance"_a);

  module.def(
      "score_subsets",
      [](const Array& columns, const OptionalArray& gram, const Array& labels,
         const OptionalArray& counts, double impurity, const ArrayOf<std::int32_t>& members,
         double tolerance, Index first, Index count, int threads) {
        const Index size = columns.shape(1);
        const Matrix X{Matrix::Layout::column_major, columns.data(), size, int(columns.shape(0)),
                       sized(counts, size)};
        const Subsets subsets{{X, sized(labels, size), 2, true},
                              members.data(),
                              members.shape(1),
                              impurity,
                              sized(gram, Index(X.columns) * X.columns)};
        std::vector<double> results;
        run_released(threads,
                     [&] { results = score_subsets(subsets, tolerance, first, count, threads); });
        return to_array(std::move(results), {count, 3});
      },
      "columns"_a, "gram"_a, "labels"_a, "counts"_a, "impurity"_a, "members"_a, "tolerance"_a,
      "first"_a, "count"_a, "threads"_a);

  module.def(
      "propagate_posterior",
      [](const Array& X, const Array& labels, const OptionalArray& counts, const Array& metric,
         const Array& start, int threads) {
        const Rows<double> rows = view(X, counts);
        const Index d = rows.columns;
        const double *y = sized(labels, rows.size), *precision = sized(metric, d),
                     *w = sized(start, d);
        NormalPosterior posterior;
        run_released(threads,
                     [&] { posterior = propagate_posterior(rows, y, precision, w, threads); });
        return std::tuple{to_vector(std::move(posterior.mean)),
                          to_array(std::move(posterior.root), {d, d}),
                          to_vector(std::move(posterior.left_out)), posterior.largest_variance,
                          posterior.converged};
      },
      "X"_a, "labels"_a, "counts"_a, "metric"_a, "start"_a, "threads"_a);

  module.def(
      "losses_at",
      [](const Array& X, const Array& labels, const OptionalArray& counts, const Array& weights) {
        const Rows<double> rows = view(X, counts);
        const Index count = weights.shape(1);
        const double *y = sized(labels, rows.size), *w = sized(weights, rows.columns * count);
        std::vector<double> losses;
        run_released(0, [&] { losses = losses_at(rows, y, w, count); });
        return to_vector(std::move(losses));
      },
      "X"_a, "labels"_a, "counts"_a, "weights"_a);
});

}  // namespace shtarkov::bindings

#include "methods/fit/fit.hpp"

#include "bindings/common.hpp"
#include "loss/row_model.hpp"

namespace shtarkov::bindings {

const Registration fit_bindings([](py::module_& module) {
  module.def(
      "standardize",
      [](const Array& X, bool intercept, const OptionalArray& counts, int threads) {
        const Dataset data{view(X, counts), intercept};
        Standardization s;
        run_released(threads, [&] { s = standardize(data, threads); });
        return std::tuple{to_array(std::move(s.centre), {data.columns}),
                          to_array(std::move(s.factor), {data.columns}), s.largest_row_norm};
      },
      "X"_a, "intercept"_a, "counts"_a, "threads"_a);

  module.def(
      "fit",
      [](const py::handle& dataset, const Array& metric, bool ball, bool log,
         const OptionalArray& start, double tolerance, int threads) {
        const DatasetView data(dataset);
        const int d = data.dimension();
        const WeightClass weights{sized(metric, d), d, ball};
        const double* first = sized(start, d);
        const Objective objective = log ? Objective::log_loss : Objective::loss;
        Solution s;
        run_released(threads,
                     [&] { s = fit(data, weights, objective, first, tolerance, threads); });
        return py::make_tuple(to_array(std::move(s.w), {d}), s.loss, s.least_margin, s.converged,
                              s.separated, s.binding, s.overlaps, s.uncertainty);
      },
      "data"_a, "metric"_a, "ball"_a, "log"_a, "start"_a, "tolerance"_a, "threads"_a);

  module.def(
      "hessian",
      [](const py::handle& dataset, const Array& w, int threads) {
        const DatasetView data(dataset);
        const double* at = sized(w, data.dimension());
        std::vector<double> packed;
        run_released(threads, [&] { packed = RowModel(data, threads).sum_rows(at, true).hessian; });
        return to_array(std::move(packed), {std::ssize(packed)});
      },
      "data"_a, "w"_a, "threads"_a);
});

}  // namespace shtarkov::bindings

#include "methods/infer/refit.hpp"

#include "bindings/common.hpp"

namespace shtarkov::bindings {

const Registration refit_bindings([](py::module_& module) {
  module.def(
      "refit",
      [](const py::handle& dataset, const Array& probabilities, const Array& start,
         double tolerance, std::uint64_t seed, Index first, Index count, int threads) {
        const DatasetView data(dataset);
        const Refits refits{data, sized(probabilities, data.size), sized(start, data.dimension()),
                            tolerance, seed};
        Array rows({count, Index{data.dimension() + 2}});
        double* out = rows.mutable_data();
        run_released(threads, [&] { refit(refits, first, count, threads, out); });
        return rows;
      },
      "data"_a, "probabilities"_a, "start"_a, "tolerance"_a, "seed"_a, "first"_a, "count"_a,
      "threads"_a);
});

}  // namespace shtarkov::bindings

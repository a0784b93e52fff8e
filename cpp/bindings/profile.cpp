#include "methods/infer/profile.hpp"

#include "bindings/common.hpp"

namespace shtarkov::bindings {

static py::tuple profiles_to_python(Profiles&& p) {
  const auto array = [](std::vector<double>& values) {
    return Array(std::ssize(values), values.data());
  };
  return py::make_tuple(array(p.standardized), array(p.coef), array(p.standard_error), p.objective,
                        array(p.low), array(p.high), array(p.statistics));
}

const Registration profile_bindings([](py::module_& module) {
  using Tests = std::vector<std::vector<int>>;
  module.def(
      "profile",
      [](const py::handle& dataset, bool penalized, const OptionalArray& start, double quantile,
         const std::vector<int>& intervals, const Tests& tests, int threads) {
        const DatasetView data(dataset);
        const double* near = sized(start, data.dimension());
        Profiles result;
        run_released(threads, [&] {
          result = profile(data, penalized, near, {quantile, intervals, tests}, threads);
        });
        return profiles_to_python(std::move(result));
      },
      "data"_a, "penalized"_a, "start"_a, "quantile"_a, "intervals"_a, "tests"_a, "threads"_a);

  module.def(
      "profile_separated",
      [](const py::handle& dataset, double infimum, const std::vector<int>& signs, double quantile,
         const std::vector<int>& intervals, const Tests& tests, int threads) {
        const DatasetView data(dataset);
        Profiles result;
        run_released(threads, [&] {
          result = profile_separated(data, infimum, signs, {quantile, intervals, tests}, threads);
        });
        return profiles_to_python(std::move(result));
      },
      "data"_a, "infimum"_a, "signs"_a, "quantile"_a, "intervals"_a, "tests"_a, "threads"_a);
});

}  // namespace shtarkov::bindings

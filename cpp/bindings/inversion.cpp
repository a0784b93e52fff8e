#include "methods/infer/inversion.hpp"

#include "bindings/common.hpp"

namespace shtarkov::bindings {

const Registration inversion_bindings([](py::module_& module) {
  module.def(
      "conditional_spectrum",
      [](const ArrayOf<std::int64_t>& steps, const Array& counts, const Array& ones,
         const Array& log_odds, const std::vector<Index>& class_ends, const Array& class_scales,
         const ArrayOf<std::int64_t>& paths, const std::vector<Index>& periods, double depth,
         int threads) {
        const Inversion inversion{
            steps.data(),        counts.data(), ones.data(),    log_odds.data(), class_ends,
            class_scales.data(), paths.data(),  paths.shape(0), periods,         depth};
        std::vector<double> spectrum;
        run_released(threads, [&] { spectrum = conditional_spectrum(inversion, threads); });
        return to_array(std::move(spectrum), {periods.back() / 2 + 1, 2});
      },
      "steps"_a, "counts"_a, "ones"_a, "log_odds"_a, "class_ends"_a, "class_scales"_a, "paths"_a,
      "periods"_a, "depth"_a, "threads"_a);
});

}  // namespace shtarkov::bindings

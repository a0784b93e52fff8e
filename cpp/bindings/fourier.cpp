#include "methods/fourier/fourier.hpp"

#include "bindings/common.hpp"

namespace shtarkov::bindings {

const Registration fourier_bindings([](py::module_& module) {
  module.def(
      "fourier_shells",
      [](const DesignArrays& design, const Array& counts, const Array& shells, double ones,
         int window_order, double stretch, double sharpness, bool pilot, Index first, Index count,
         int threads) {
        const Design rows = view(design);
        if (counts.size() != rows.size || first < 0 || count < 0 ||
            Index(shells.nbytes() / sizeof(fourier::Shell)) < first + count) {
          throw py::value_error("each row needs a count, and each shard a shell");
        }
        std::vector<fourier::Shell> chosen(count);
        const auto* from = reinterpret_cast<const char*>(shells.data());
        std::memcpy(chosen.data(), from + first * sizeof chosen[0], count * sizeof chosen[0]);
        std::vector<fourier::ShellSum> sums;
        run_released(threads, [&] {
          sums = fourier::integrate_shells(rows, counts.data(),
                                           {ones, window_order, stretch, sharpness, pilot},
                                           chosen.data(), count, threads);
        });
        Array result({count, Index(sizeof sums[0] / sizeof(double))});
        std::memcpy(result.mutable_data(), sums.data(), result.nbytes());
        return result;
      },
      "design"_a, "counts"_a, "shells"_a, "ones"_a, "window_order"_a, "stretch"_a, "sharpness"_a,
      "pilot"_a, "first"_a, "count"_a, "threads"_a);
});

}  // namespace shtarkov::bindings

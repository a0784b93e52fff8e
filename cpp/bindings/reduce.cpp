#include "data/reduce.hpp"

#include "bindings/common.hpp"

namespace shtarkov::bindings {

const Registration reduce_bindings([](py::module_& module) {
  module.def(
      "reduce",
      [](const Array& X, bool intercept, int threads) {
        const Index size = X.shape(0), columns = X.shape(1);
        Reduction r;
        run_released(threads, [&] { r = reduce(X.data(), size, columns, intercept, threads); });
        return std::tuple{to_array(std::move(r.rows), {size, r.rank}),
                          to_array(std::move(r.scales), {r.rank}),
                          to_array(std::move(r.directions), {columns, r.rank}),
                          to_array(std::move(r.centre), {columns}),
                          to_array(std::move(r.amplification), {r.rank})};
      },
      "X"_a, "intercept"_a, "threads"_a);
});

}  // namespace shtarkov::bindings

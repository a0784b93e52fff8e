#include "methods/exact/enumerate.hpp"

#include "bindings/common.hpp"

namespace shtarkov::bindings {

const Registration enumerate_bindings([](py::module_& module) {
  module.def(
      "enumerate",
      [](const DesignArrays& design, int shard_bits, double tolerance, Index first, Index count,
         int threads) {
        const Enumeration enumeration{view(design), shard_bits, tolerance};
        Array sums({count, Index{2}});
        auto* out = reinterpret_cast<TermSum*>(sums.mutable_data());
        run_released(threads, [&] { enumerate(enumeration, first, count, threads, out); });
        return sums;
      },
      "design"_a, "shard_bits"_a, "tolerance"_a, "first"_a, "count"_a, "threads"_a);

  module.def(
      "enumerate_slice",
      [](const DesignArrays& design, Index ones, Index labelings, Index shard_size,
         double tolerance, double log_scale, Index first, Index count, int threads) {
        const SliceEnumeration slice{view(design), ones,      labelings,
                                     shard_size,   tolerance, log_scale};
        Array sums({count, Index{2}});
        auto* out = reinterpret_cast<TermSum*>(sums.mutable_data());
        run_released(threads, [&] { enumerate_slice(slice, first, count, threads, out); });
        return sums;
      },
      "design"_a, "ones"_a, "labelings"_a, "shard_size"_a, "tolerance"_a, "log_scale"_a, "first"_a,
      "count"_a, "threads"_a);

  module.def(
      "enumerate_terms",
      [](const DesignArrays& design, int shard_bits, double tolerance, int threads) {
        const Enumeration enumeration{view(design), shard_bits, tolerance};
        const Index count = Index{1} << shard_bits;
        Array sums({count, Index{2}}), terms(Index{1} << (enumeration.design.size - 1));
        auto* out = reinterpret_cast<TermSum*>(sums.mutable_data());
        double* each = terms.mutable_data();
        run_released(threads, [&] { enumerate(enumeration, 0, count, threads, out, each); });
        return std::tuple{sums, terms};
      },
      "design"_a, "shard_bits"_a, "tolerance"_a, "threads"_a);
});

}  // namespace shtarkov::bindings

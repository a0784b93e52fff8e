#include "methods/exact/count.hpp"

#include "bindings/common.hpp"

namespace shtarkov::bindings {

static Lattice lattice_view(const ArrayOf<std::int64_t>& steps, const double* counts) {
  return {steps.data(), counts, steps.shape(0), int(steps.shape(1))};
}

const Registration count_bindings([](py::module_& module) {
  module.def(
      "count_first_table",
      [](const ArrayOf<std::int64_t>& steps, const Array& counts, int threads) {
        const CountTables tables(lattice_view(steps, counts.data()));
        std::vector<double> storage;
        const double* table = nullptr;
        run_released(threads, [&] { table = tables.build(0, nullptr, storage); });
        return Array((tables.extent(0) + 1) / 2 * tables.slice_size(0), table);
      },
      "steps"_a, "counts"_a, "threads"_a);

  module.def(
      "count_conditionally",
      [](const ArrayOf<std::int64_t>& steps, const Array& counts, const OptionalArray& offsets,
         const std::vector<Index>& values, int threads) {
        Lattice lattice = lattice_view(steps, counts.data());
        lattice.offsets = sized(offsets, lattice.groups);
        lattice.free = lattice.dimension - int(values.size());
        std::vector<double> logs;
        run_released(threads, [&] { logs = count_conditionally(lattice, values); });
        const Index size = std::ssize(logs);
        return to_array(std::move(logs), {size});
      },
      "steps"_a, "counts"_a, "offsets"_a, "values"_a, "threads"_a);

  module.def(
      "count",
      [](const DesignArrays& design, const ArrayOf<std::int64_t>& steps, const Array& spread,
         const OptionalArray& label_errors, const Array& first_table, Index shard_width,
         double tolerance, double log_scale, double imbalance, Index first, Index count,
         int threads) {
        Design rows = view(design);
        rows.label_errors = sized(label_errors, rows.size);
        const Counting counting{rows,          lattice_view(steps, rows.counts),
                                spread.data(), first_table.data(),
                                shard_width,   tolerance,
                                log_scale,     imbalance};
        Array sums({count, Index{2}});
        auto* out = reinterpret_cast<TermSum*>(sums.mutable_data());
        run_released(threads, [&] { count_labelings(counting, first, count, threads, out); });
        return sums;
      },
      "design"_a, "steps"_a, "spread"_a, "label_errors"_a, "first_table"_a, "shard_width"_a,
      "tolerance"_a, "log_scale"_a, "imbalance"_a, "first"_a, "count"_a, "threads"_a);
});

}  // namespace shtarkov::bindings

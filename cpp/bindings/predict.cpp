#include "bindings/common.hpp"
#include "methods/predict/equalize.hpp"
#include "methods/predict/grid.hpp"
#include "methods/predict/propagation.hpp"

namespace shtarkov::bindings {
namespace {

// An array that is changed in place, and so must never be a converted copy.
using State = py::array_t<double, py::array::c_style>;

Atoms atoms_in(State& table) {
  return {table.mutable_data(), table.shape(1), int(table.shape(0)) - Atoms::first_coordinate};
}

Posteriors posteriors_in(State& table) { return {table.mutable_data(), table.shape(1)}; }

}  // namespace

const Registration predict_bindings([](py::module_& module) {
  module.attr("mixture_padding") = mixture_padding;
  module.attr("log_weight_of_padding") = log_weight_of_padding;

  module.def(
      "build_grid",
      [](const DesignArrays& arrays, const Array& labels, Index until, const Array& start,
         double depth, double spacing, Index budget, int threads) {
        const Design design = view(arrays);
        const std::span seen(labels.data(), labels.size());
        const GridPlan plan{seen, until, start.data(), depth, spacing, budget};
        std::vector<double> table;
        run_released(threads, [&] { table = build_grid(design, plan); });
        const Index fields = Atoms::first_coordinate + design.dimension();
        const Index size = std::ssize(table) / fields;
        return to_array(std::move(table), {fields, size});
      },
      "design"_a, "labels"_a, "until"_a, "start"_a, "depth"_a, "spacing"_a, "budget"_a,
      "threads"_a);

  module.def(
      "equalize",
      [](const DesignArrays& arrays, State table, int threads) {
        const Design design = view(arrays);
        const Atoms atoms = atoms_in(table);
        run_released(threads, [&] { equalize(design, atoms, threads); });
      },
      "design"_a, "atoms"_a.noconvert(), "threads"_a);

  module.def(
      "predict_atoms",
      [](State table, const Array& rows, Index t) {
        const LabelProbabilities f = predict(atoms_in(table), rows.data(t));
        return std::tuple{f.zero, f.one, f.zero_from_edge, f.one_from_edge};
      },
      "atoms"_a.noconvert(), "rows"_a, "t"_a);

  module.def(
      "observe_atoms",
      [](State table, const Array& rows, Index t, bool label) {
        observe(atoms_in(table), rows.data(t), label);
      },
      "atoms"_a.noconvert(), "rows"_a, "t"_a, "label"_a);

  module.def(
      "start_posteriors",
      [](const DesignArrays& arrays, const Array& variances) {
        const Index priors = variances.shape(1);
        auto table = start_posteriors(view(arrays), variances.data(), priors);
        const Index fields = std::ssize(table) / priors;
        return to_array(std::move(table), {fields, priors});
      },
      "design"_a, "variances"_a);

  module.def(
      "predict_posteriors",
      [](const DesignArrays& arrays, Index t, State table) {
        return predict(view(arrays), t, posteriors_in(table));
      },
      "design"_a, "t"_a, "posteriors"_a.noconvert());

  module.def(
      "observe_posteriors",
      [](const DesignArrays& arrays, const Array& labels, Index refits, State table) {
        const Design design = view(arrays);
        const Posteriors posteriors = posteriors_in(table);
        run_released(
            0, [&] { observe(design, labels.data(), labels.size() - 1, refits, posteriors); });
      },
      "design"_a, "labels"_a, "refits"_a, "posteriors"_a.noconvert());

  module.def(
      "play_sequences",
      [](const DesignArrays& arrays, const Array& sequences, Index refits, State table,
         int threads) {
        const Design design = view(arrays);
        const Posteriors start = posteriors_in(table);
        const Index count = sequences.shape(0);
        std::vector<double> result;
        run_released(threads, [&] {
          result = play_sequences(design, sequences.data(), count, refits, start, threads);
        });
        return to_array(std::move(result), {count, start.priors});
      },
      "design"_a, "sequences"_a, "refits"_a, "posteriors"_a.noconvert(), "threads"_a);
});

}  // namespace shtarkov::bindings

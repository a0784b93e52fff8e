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

SiteTable sites_in(State& table) { return {table.mutable_data(), table.shape(1)}; }

std::span<const double> seen(const Array& labels) { return {labels.data(), size_t(labels.size())}; }

using SweepFields = std::tuple<Index, Index, Index>;
Sweep sweep_of(const SweepFields& fields) {
  const auto [refits, rows, stride] = fields;
  return {refits, rows, stride};
}

}  // namespace

const Registration predict_bindings([](py::module_& module) {
  module.attr("mixture_padding") = mixture_padding;
  module.attr("log_weight_of_padding") = log_weight_of_padding;

  module.def(
      "build_grid",
      [](const DesignArrays& arrays, const Array& labels, Index until, const Array& start,
         double depth, double spacing, double blur, const OptionalArray& ball, Index budget,
         int threads) {
        const Design design = view(arrays);
        const GridPlan plan{seen(labels), until,  start.data(), depth,
                            spacing,      budget, blur,         ball ? ball->data() : nullptr};
        std::vector<double> table;
        run_released(threads, [&] { table = build_grid(design, plan); });
        const Index fields = Atoms::first_coordinate + design.dimension();
        const Index size = std::ssize(table) / fields;
        return to_array(std::move(table), {fields, size});
      },
      "design"_a, "labels"_a, "until"_a, "start"_a, "depth"_a, "spacing"_a, "blur"_a, "ball"_a,
      "budget"_a, "threads"_a);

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
      "start_sites",
      [](const DesignArrays& arrays, const Array& precisions, const Array& bounds) {
        const Index penalties = bounds.size();
        auto table = start_sites(view(arrays), precisions.data(), bounds.data(), penalties);
        const Index fields = std::ssize(table) / penalties;
        return to_array(std::move(table), {fields, penalties});
      },
      "design"_a, "precisions"_a, "bounds"_a);

  module.def(
      "median_response",
      [](const DesignArrays& arrays, State table) {
        return median_response(view(arrays), sites_in(table));
      },
      "design"_a, "table"_a.noconvert());

  module.def(
      "refit_sites",
      [](const DesignArrays& arrays, const Array& labels, const SweepFields& sweep, State table,
         int threads) {
        const Design design = view(arrays);
        const SiteTable sites = sites_in(table);
        run_released(threads, [&] { refit_sites(design, seen(labels), sweep_of(sweep), sites); });
      },
      "design"_a, "labels"_a, "sweep"_a, "table"_a.noconvert(), "threads"_a);

  module.def(
      "predict_sites",
      [](const DesignArrays& arrays, Index t, State table) {
        return predict(view(arrays), t, sites_in(table));
      },
      "design"_a, "t"_a, "table"_a.noconvert());

  module.def(
      "observe_sites",
      [](const DesignArrays& arrays, const Array& labels, const SweepFields& sweep, State table) {
        const Design design = view(arrays);
        const SiteTable sites = sites_in(table);
        run_released(0, [&] { observe(design, seen(labels), sweep_of(sweep), sites); });
      },
      "design"_a, "labels"_a, "sweep"_a, "table"_a.noconvert());

  module.def(
      "look_ahead",
      [](const DesignArrays& arrays, const Array& labels, const SweepFields& sweep, State table,
         State outcomes) {
        const Design design = view(arrays);
        const SiteTable sites = sites_in(table);
        double *both = outcomes.mutable_data(), one = 0;
        run_released(0,
                     [&] { one = look_ahead(design, seen(labels), sweep_of(sweep), sites, both); });
        return one;
      },
      "design"_a, "labels"_a, "sweep"_a, "table"_a.noconvert(), "outcomes"_a.noconvert());

  module.def(
      "adopt_outcome",
      [](const DesignArrays& arrays, Index t, const SweepFields& sweep, State table,
         const Array& outcome) {
        adopt_outcome(view(arrays), t, sweep_of(sweep), sites_in(table), outcome.data());
      },
      "design"_a, "t"_a, "sweep"_a, "table"_a.noconvert(), "outcome"_a);
});

}  // namespace shtarkov::bindings

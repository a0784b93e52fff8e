#include "methods/sample/sample.hpp"

#include "bindings/common.hpp"
#include "methods/sample/lane_sample.hpp"
#include "methods/sample/perfect.hpp"
#include "methods/sample/proposal.hpp"

namespace shtarkov::bindings {
namespace {

// The fields of Sampling.
using SamplingArguments = std::tuple<DesignArrays, std::vector<Array>, Array, Array, Array,
                                     std::tuple<int, int, bool, int, int, bool, bool>, int, double,
                                     double, std::uint64_t, std::uint64_t, Index, Index>;

sampling::Sampling view_sampling(const SamplingArguments& arguments) {
  const auto& [arrays, stored, shares, log_levels, factors, effort, counted, positives, tolerance,
               seed, first_draw, shard_records, record_draws] = arguments;
  const Design design = view(arrays);
  std::vector<const double*> components;
  for (const Array& component : stored) {
    components.push_back(sized(component, sampling::component_size(design.size, design.columns)));
  }
  const auto& [candidates, attempts, smooths, points, screened, single, refits] = effort;
  return {design,
          components,
          {sized(shares, std::ssize(stored)), stored.size()},
          {sized(log_levels, std::ssize(stored)), stored.size()},
          {factors.data(), std::size_t(factors.size())},
          {candidates, attempts, smooths, points, screened, single, refits},
          sampling::Counted(counted),
          positives,
          tolerance,
          seed,
          first_draw,
          shard_records,
          record_draws};
}

// The fields of LaneSampling.
using LaneArguments = std::tuple<DesignArrays, Array, Array, int, double, double, int, int, int,
                                 Array, int, double, std::uint64_t, std::uint64_t, Index, Index>;

sampling::LaneSampling view_lanes(const LaneArguments& arguments) {
  const auto& [arrays, precision, influences, power, width, softness, candidates, pairs, sweeps,
               factors, counted, tolerance, seed, first_draw, shard_records, record_draws] =
      arguments;
  const Design design = view(arrays);
  return {design,
          sized(precision, design.columns),
          sized(influences, design.size),
          power,
          width,
          softness,
          candidates,
          pairs,
          sweeps,
          {factors.data(), std::size_t(factors.size())},
          sampling::Counted(counted),
          tolerance,
          seed,
          first_draw,
          shard_records,
          record_draws};
}

using ArrangementArguments = std::tuple<Array, Array, bool>;

sampling::Arrangement view_arrangement(const ArrangementArguments& arguments) {
  const auto& [balanced, own, resolves_ties] = arguments;
  return {view(balanced, std::nullopt), view(own, std::nullopt), resolves_ties};
}

}  // namespace

const Registration sample_bindings([](py::module_& module) {
  module.def(
      "build_component",
      [](const DesignArrays& arrays, const Array& held_rows, const Array& penalty,
         const Array& precision, double scale, double order, double base_share, double positives,
         int threads) {
        const Design design = view(arrays);
        const sampling::ComponentOptions options{sized(held_rows, design.size * design.columns),
                                                 sized(penalty, design.columns),
                                                 sized(precision, design.columns),
                                                 scale,
                                                 order,
                                                 base_share,
                                                 positives};
        std::vector<double> stored;
        run_released(threads, [&] { stored = sampling::build_component(design, options); });
        const Index size = std::ssize(stored);
        return to_array(std::move(stored), {size});
      },
      "design"_a, "held_rows"_a, "penalty"_a, "precision"_a, "scale"_a, "order"_a, "base_share"_a,
      "positives"_a, "threads"_a);

  module.def(
      "draw_records",
      [](const SamplingArguments& arguments, bool described, Index first, Index count,
         int threads) {
        const sampling::Sampling given = view_sampling(arguments);
        Array records({count, given.shard_records * sampling::record_size(given, described)});
        double* out = records.mutable_data();
        run_released(threads, [&] { draw_records(given, described, first, count, threads, out); });
        return records;
      },
      "sampling"_a, "described"_a, "first"_a, "count"_a, "threads"_a);

  module.def(
      "draw_in_lanes",
      [](const LaneArguments& arguments, bool described, Index first, Index count, int threads) {
        const sampling::LaneSampling given = view_lanes(arguments);
        Array records({count, given.shard_records * sampling::record_size(given, described)});
        double* out = records.mutable_data();
        run_released(threads, [&] { draw_in_lanes(given, described, first, count, threads, out); });
        return records;
      },
      "sampling"_a, "described"_a, "first"_a, "count"_a, "threads"_a);

  module.def(
      "balance_rows",
      [](const Array& rows, int threads) {
        const Rows<double> given = view(rows, std::nullopt);
        std::vector<double> balanced;
        run_released(threads, [&] { balanced = sampling::balance_rows(given); });
        return to_array(std::move(balanced), {given.size, given.columns + 1});
      },
      "rows"_a, "threads"_a);

  module.def(
      "count_separable",
      [](const ArrangementArguments& rows, int threads) {
        const sampling::Arrangement given = view_arrangement(rows);
        double count = 0;
        run_released(threads, [&] { count = sampling::count_separable(given); });
        return count;
      },
      "rows"_a, "threads"_a);

  module.def(
      "count_perfect",
      [](const ArrangementArguments& rows, const Array& mixed_sums, const Array& mixed_law,
         bool is_even, std::uint64_t seed, std::uint64_t first_draw, Index shard_records,
         Index record_draws, Index first, Index count, int threads) {
        const sampling::Arrangement given = view_arrangement(rows);
        const sampling::Counting counting{given,
                                          sized(mixed_sums, given.own.size),
                                          sized(mixed_law, given.balanced.columns),
                                          is_even,
                                          seed,
                                          first_draw,
                                          shard_records,
                                          record_draws};
        Array records({count, sampling::perfect_record_size * shard_records});
        double* out = records.mutable_data();
        run_released(threads, [&] { count_perfect(counting, first, count, threads, out); });
        return records;
      },
      "rows"_a, "mixed_sums"_a, "mixed_law"_a, "is_even"_a, "seed"_a, "first_draw"_a,
      "shard_records"_a, "record_draws"_a, "first"_a, "count"_a, "threads"_a);
});

}  // namespace shtarkov::bindings

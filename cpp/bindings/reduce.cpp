#include "data/reduce.hpp"

#include "bindings/common.hpp"
#include "data/rank.hpp"
#include "data/resolution.hpp"

namespace shtarkov::bindings {

const Registration reduce_bindings([](py::module_& module) {
  module.def(
      "reduce",
      [](const Array& X, bool intercept, const OptionalArray& counts, int threads) {
        const Index size = X.shape(0), columns = X.shape(1);
        const Rows<double> rows = view(X, counts);
        Reduction r;
        run_released(threads, [&] { r = reduce(rows, intercept, threads); });
        return std::tuple{to_array(std::move(r.rows), {size, r.rank}),
                          to_array(std::move(r.scales), {r.rank}),
                          to_array(std::move(r.directions), {columns, r.rank}),
                          to_array(std::move(r.centre), {columns}),
                          to_array(std::move(r.amplification), {r.rank}),
                          r.pivots};
      },
      "X"_a, "intercept"_a, "counts"_a, "threads"_a);

  module.def(
      "find_scales",
      [](const Array& X, bool intercept, int threads) {
        const Rows<double> rows = view(X, {});
        Scales scales;
        run_released(threads, [&] { scales = find_scales(rows, intercept); });
        return std::tuple{scales.split_columns, scales.tiny_rows, scales.hidden_entries,
                          scales.near_ties};
      },
      "X"_a, "intercept"_a, "threads"_a);

  module.def(
      "echelon",
      [](const Array& X, int threads) {
        const Rows<double> rows = view(X, {});
        Echelon echelon;
        run_released(threads, [&] {
          const ScaledColumns scaled(rows, false);
          echelon = eliminate(compress(scaled, threads), scaled, rows.size, false);
          echelon.transposed.array().colwise() /= scaled.factor.transpose().array();
        });
        const Eigen::MatrixXd& B = echelon.transposed;
        return std::tuple{Array({B.cols(), B.rows()}, B.data()), echelon.pivots};
      },
      "X"_a, "threads"_a);
});

}  // namespace shtarkov::bindings

#include "methods/predict/mixture.hpp"

#include "loss/lane_model.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;

SHTARKOV_INLINE V linear_predictor(const Atoms& atoms, Index first, const double* row) {
  V z{};
  for (int j = 0; j < atoms.dimension; ++j) z += row[j] * load<V>(atoms.coordinate(j) + first);
  return z;
}

double largest(const double* values, Index size) {
  V top = load<V>(values);
  for (Index i = 0; i < size; i += lanes<V>) top = max(top, load<V>(values + i));
  return max_lane(top);
}

// Factors stay above 2^-65, so an atom this far below the best log weight is negligible.
constexpr double least_factor = 0x1p-64;
constexpr double least_log_weight = -150;

}  // namespace

LabelProbabilities predict(const Atoms& shared, const double* row) {
  const Atoms atoms = shared;
  const double* log_weights = atoms.field(Atoms::log_weight);
  double* factors = atoms.field(Atoms::factor);
  const double top = largest(log_weights, atoms.size);
  V zero{}, one{}, zero_from_edge{}, one_from_edge{};
  for (Index i = 0; i < atoms.size; i += lanes<V>) {
    const V z = linear_predictor(atoms, i, row);
    const V tail = RowTerms<V>::tail_of(z);
    const V factor = load<V>(factors + i) / (1 + tail);
    store(factors + i, factor);
    const V relative = max(load<V>(log_weights + i) - top, broadcast<V>(least_log_weight));
    const V likelier = factor * exp_in_range(relative), rarer = likelier * tail;
    const V to_zero = select(z < 0, likelier, rarer), to_one = select(z < 0, rarer, likelier);
    const V on_edge = load<V>(atoms.field(Atoms::on_edge) + i);
    zero += to_zero;
    one += to_one;
    zero_from_edge += on_edge * to_zero;
    one_from_edge += on_edge * to_one;
  }
  const double total = sum(zero) + sum(one);
  return {sum(zero) / total, sum(one) / total, sum(zero_from_edge) / total,
          sum(one_from_edge) / total};
}

void observe(const Atoms& shared, const double* row, bool label) {
  const Atoms atoms = shared;
  double* log_weights = atoms.field(Atoms::log_weight);
  double* factors = atoms.field(Atoms::factor);
  const double sign = label ? 1 : -1;
  for (Index i = 0; i < atoms.size; i += lanes<V>) {
    V log_weight = load<V>(log_weights + i) + min(sign * linear_predictor(atoms, i, row), V{});
    const V factor = load<V>(factors + i);
    if (any(factor < least_factor)) {
      log_weight += log(factor);
      store(factors + i, broadcast<V>(1));
    }
    store(log_weights + i, log_weight);
  }
}

}  // namespace shtarkov

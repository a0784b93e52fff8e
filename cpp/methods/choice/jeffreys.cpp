// The proposal. Under the Gaussian exp(-penalty), let r be the mean square of the rows' log-odds.
// Rows near the boundary grow scarce as r grows, and sqrt(det H) falls like (1 + kappa r)^-alpha,
// which is the mean of exp(-t kappa r) over t ~ Gamma(alpha). So the integrand is near a mixture of
// Gaussians, each tilted by exp(-tilt r / 2). Each draw takes its own quantile of the tilt.
#include "methods/choice/jeffreys.hpp"

#include <algorithm>
#include <array>

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr int width = lanes<V>;

// p (1 - p) is near exp(-kappa z^2 / 2) / 4.
constexpr double kappa = std::numbers::pi / 8;

V log_normalizer(V tilt, const std::vector<double>& spreads) {
  V total{};
  for (double spread : spreads) total += log1p(tilt * spread);
  return total / 2;
}

}  // namespace

JeffreysIntegral::JeffreysIntegral(const Rows<double>& rows, bool intercept, const double* draws,
                                   int count)
    : model_(rows),
      factor_(rows.columns),
      draws_(draws),
      count_(count),
      d_(rows.columns),
      first_penalized_(intercept),
      size_(double(rows.size)),
      spreads_(d_),
      tilts_(count),
      log_normalizers_(count),
      w_(d_),
      gradient_(d_) {}

// alpha is a quarter of the number of weights that the rows determine at a typical r.
void JeffreysIntegral::settle_shape() {
  double tilt = 1;
  for (int round = 0; round < 16; ++round) {
    double stretch = 1;
    for (double spread : spreads_) stretch += kappa * spread / (1 + tilt * spread);
    const double information = size_ / (4 * std::sqrt(stretch));
    effective_rank_ = 0;
    for (double spread : spreads_) effective_rank_ += spread / (spread + 1 / information);
    exponent_ = (effective_rank_ + std::min(effective_rank_, 1.0)) / 4;
    tilt = std::sqrt(tilt * 2 * exponent_ * kappa / stretch);
  }
}

// Tabulates the law of log t, and inverts it at evenly spaced probabilities.
void JeffreysIntegral::place_tilts() {
  constexpr int cells = 128;
  const double lowest = -std::log1p(2 * kappa * std::ranges::max(spreads_)) - 6;
  const double step = (std::log1p(exponent_) + 2 - lowest) / cells;
  std::array<double, cells> mass;
  for (int cell = 0; cell < cells; ++cell) mass[cell] = lowest + (cell + 0.5) * step;
  for (int cell = 0; cell < cells; cell += width) {
    const V x = load<V>(&mass[cell]), t = exp(x);
    store(&mass[cell], exponent_ * x - t - log_normalizer(2 * kappa * t, spreads_));
  }
  const double peak = std::ranges::max(mass);
  for (int cell = 0; cell < cells; cell += width) {
    store(&mass[cell], exp(load<V>(&mass[cell]) - peak));
  }
  const double total = std::accumulate(mass.begin(), mass.end(), 0.0);
  double below = 0;
  for (int k = 0, cell = 0; k < count_; ++k) {
    const double target = total * (k + 0.5) / count_;
    while (below + mass[cell] < target) below += mass[cell++];
    tilts_[k] = 2 * kappa * std::exp(lowest + (cell + (target - below) / mass[cell]) * step);
  }
  for (int k = 0; k < count_; k += width) {
    store(&log_normalizers_[k], log_normalizer(load<V>(&tilts_[k]), spreads_));
  }
}

// Fills w_ with a pack of draws. Returns the log of their density over the penalty's Gaussian.
V JeffreysIntegral::draw_weights(int first) {
  const V tilt = load<V>(&tilts_[first]);
  V mean_square{};
  for (int j = first_penalized_; j < d_; ++j) {
    const V share = load<V>(draws_ + j * count_ + first) / sqrt(tilt + 1 / spreads_[j]);
    mean_square += share * share;
    w_[j] = share * std::sqrt(size_);
  }
  const V own = load<V>(&log_normalizers_[first]) - tilt * mean_square / 2;
  V mixture{};
  for (int k = 0; k < count_; ++k) {
    mixture += exp(min(log_normalizers_[k] - tilts_[k] * mean_square / 2 - own, 600 - V{}));
  }
  V log_density = own + log(mixture / double(count_));
  if (first_penalized_) {
    const V logistic = load<V>(draws_ + first);
    const V scale = sqrt((mean_square + 1 / kappa) * (size_ / (1 + effective_rank_)));
    w_[0] = scale * logistic;
    log_density += logistic - 2 * softplus(logistic) - log(scale);
  }
  return log_density;
}

JeffreysEstimate JeffreysIntegral::estimate(const double* metric) {
  double constant = -first_penalized_ * std::log(2 * std::numbers::pi) / 2;
  for (int j = first_penalized_; j < d_; ++j) {
    spreads_[j] = 1 / (metric[j] * size_);
    constant -= std::log(metric[j]) / 2;
  }
  settle_shape();
  place_tilts();

  std::vector<double> log_weights(count_);
  for (int first = 0; first < count_; first += width) {
    throw_if_stopped();
    V log_weight = constant - draw_weights(first);
    model_.evaluate(w_.data(), gradient_.data(), factor_.entries.data());
    for (int j = 0; j < d_; ++j) factor_.entries[packed(j, j)] += metric[j];
    factor_.decompose();
    for (int j = 0; j < d_; ++j) log_weight -= log(factor_.entries[packed(j, j)]) / 2;
    store(&log_weights[first], log_weight);
  }
  const double peak = std::ranges::max(log_weights);
  double total = 0, squares = 0;
  for (double log_weight : log_weights) {
    const double weight = std::exp(log_weight - peak);
    total += weight;
    squares += weight * weight;
  }
  return {peak + std::log(total / count_), total * total / squares};
}

}  // namespace shtarkov

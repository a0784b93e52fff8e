// The inner integral by the trapezoid rule in u. Rows that move the gradient little enter through
// their cumulants; each of the others multiplies the grid by its factor (17).
#pragma once

#include "methods/fourier/product.hpp"
#include "methods/fourier/series.hpp"

namespace shtarkov::fourier {

struct Spacing {
  double step, offset;
};

// A step of 2 pi / P adds the density of v at multiples of P, so P must clear its tails, here by
// Chernoff's bound. The variance that the factors do not explain belongs to the series.
inline Spacing alias_free_spacing(const Factors& factors, int j, double ridge, double variance,
                                  double kernel_variance, double kurtosis, double depth) {
  V steepest{}, mean{}, explained{};
  for (const auto& rows : factors.packs) {
    const V shift = rows.count * rows.p * rows.a[j];
    steepest = max(steepest, abs(rows.a[j]) / (abs(rows.margin) + 3));
    mean += shift;
    explained += shift * (1 - rows.p) * rows.a[j];
  }
  const double offset = -sum(mean) - ridge, rest = std::max(variance - sum(explained), 0.0);
  double tilt = std::sqrt(2 * depth / (variance + kernel_variance + 1e-9)), period = INFINITY;
  for (int lane = 0; lane < width; ++lane) tilt = std::min(tilt, 1 / steepest[lane]);
  for (;; tilt *= 0.75) {
    V up{}, down{};
    for (const auto& rows : factors.packs) {
      const V growth = exp_in_range(tilt * rows.a[j]);
      up += rows.count * log1p(rows.p * (growth - 1));
      down += rows.count * log1p(rows.p * (1 / growth - 1));
    }
    const double x = tilt * std::min(std::sqrt(kurtosis), 0.7);
    const double bound = std::max(sum(up) / tilt + offset, sum(down) / tilt - offset) +
                         (rest * (1 + x / 4 + x * x / 12) + kernel_variance) * tilt / 2 +
                         depth / tilt;
    // At the best tilt, the last term is at least half of the bound.
    if (!(bound < period) || depth / tilt > 0.5 * bound) {
      return {2 * pi / std::min(bound, period), offset};
    }
    period = bound;
  }
}

template <int D>
class TrapezoidRule {
 public:
  // Returns the modelled seconds that integrate() will take.
  double plan(const InnerIntegral<D>& inner, const Windows& windows) {
    window_form_ = scaled(1 / windows.end_square(inner.depth - inner.edge_decay), inner.window);
    damping_form_ = combine(0.5 / inner.depth, inner.damping, 1e-3, window_form_);
    Symmetric<D> both = combine(1, window_form_, 1, damping_form_);
    both[0] += inner.lattice * inner.lattice / (2 * pi * pi);
    const Whitening<D> region(both);
    const Symmetric<D> extents = region.inverse();
    for (int j = 0; j < D; ++j) extent_[j] = std::sqrt(2 * extents[packed(j, j)]);
    constexpr double half_balls[] = {1, pi / 2, 2 * pi / 3, pi * pi / 4};
    const double volume = half_balls[D - 1] * (1 + 0.1 * D) * region.determinant;
    const double flat_volume = volume * std::sqrt(both[0]) * 0.7;

    const double density = std::sqrt(2 * inner.depth) / 4;  // of nodes along an axis, roughly
    choose_order(inner, volume * std::pow(density, D), flat_volume * std::pow(density, D - 1));
    choose_factors(inner);
    choose_steps(inner);
    double nodes = (counting_ ? flat_volume : volume);
    for (int j = counting_; j < D; ++j) nodes /= step_[j];
    nodes *= 1 + 0.4 * modelled_width * step_[D - 1] / extent_[D - 1];
    if (nodes * (counting_ ? ones_ + 2 : 1) > max_nodes) return INFINITY;
    return seconds(order_, series_work_, double(factors_.size), factor_work_, nodes);
  }

  PerWindow<double> integrate(const InnerIntegral<D>& inner, const Windows& windows) {
    series_.start(order_);
    if (order_ > 0) {
      for (std::size_t k = 0; k < inner.rows.size(); ++k) {
        const V count = select(lowest_order_[k] <= order_, inner.rows[k].count, V{});
        if (any(count > 0)) series_.add(inner.rows[k], count, pack_order_[k]);
      }
      series_.finish();
    }
    build_lines();
    start_values();
    if (counting_) {
      product_.multiply_with_ones(factors_, ones_);
    } else {
      product_.multiply(factors_, std::exp(-2 * inner.depth));
    }

    PerWindow<V> totals{};
    V at_edge{};
    for (const Line& line : product_.lines) {
      const auto [a, b, c] = along(inner.window, line.u);
      for (int k = 0; k < line.packs; ++k) {
        const V u = node_coordinates(line.first + k * width, step_[D - 1]);
        const auto [re, im] = product_.values[line.offset + k];
        if (!any(re != 0)) continue;
        const V square = (a * u + 2 * b) * u + c;
        windows.add_windows(totals, re, square / 2);
        at_edge += select(square > 0.8 * windows.edge_square(), re * re + im * im, V{});
      }
    }
    // The grid covers half of the space; the other half is its conjugate.
    double cell = 2;
    for (int j = 0; j < D; ++j) cell *= step_[j] / std::sqrt(2 * pi);
    measured_decay = -0.5 * std::log(cell * sum(at_edge) + 1e-300);
    return scaled(cell, sum_lanes(totals));
  }

  // What inner.edge_decay should have been, by the last integrate().
  double measured_decay = 0;

 private:
  static constexpr double max_nodes = 4e6;
  static constexpr int most_counted_ones = 200;  // keeps the coefficients in range
  static constexpr int negligible_row = 100;     // in place of a lowest order

  // Fitted nanoseconds: for a call, a term of the series, a factor's table, and at each node for a
  // multiplication, the window, and an order of the series.
  static constexpr double per_call = 800, per_term = 5, per_factor = 25;
  static constexpr double per_product = 0.14, per_node = 4, per_order = 0.5;

  // `series` is in nanoseconds, and `work` counts the multiplications of a node by a factor.
  static double seconds(int order, double series, double factors, double work, double nodes) {
    const int terms = order ? Series<D>::terms(order) : 0;
    return 1e-9 * (per_call + series + per_term * terms + per_factor * factors +
                   nodes * (per_product * work + per_node + per_order * order));
  }

  static double counting_work(double copies, double ones) {
    return copies * (0.8 + 0.65 * ones * std::max(1 - ones / (copies + 1), 0.0));
  }

  // c, for K = 2 half. It is (K + 1)!! / (K + 2)! times kappa_(K+2) / q, which is near 1 for small
  // p and at most what the poles of the sigmoid allow.
  static SHTARKOV_INLINE V truncation_factor(int half, V p) {
    static constexpr double rare[] = {0, 0.125, 0.021, 2.6e-3, 2.6e-4, 2.2e-5, 1.6e-6};
    static constexpr double second[] = {0, 0, 0, 128, 512, 2048, 8192};
    static constexpr double third[] = {0, 0, 0, 2e3, 2e4, 2e5, 3e6};
    const V series = rare[half] * (1 + p * (second[half] + p * third[half]));
    return min(series, broadcast<V>(std::max(rare[half], 0.01)));
  }

  // Cut at an even order K, the series of a row errs by about c q r^K (r^2 + |a.ridge|), with r its
  // phase size. Each row may use a share of the allowed error, in proportion to q or evenly.
  // The shares add up to more than the whole, as few rows use theirs and the errors differ in sign.
  void choose_order(const InnerIntegral<D>& inner, double nodes, double flat_nodes) {
    const double allowed = std::exp(-inner.depth), share = std::min(3 * allowed, 1e-3);
    const double by_weight = share / (inner.total_variance + 1), evenly = share / inner.size;
    const double least = allowed / inner.size;
    std::array<double, max_series_order / 2 + 1> packs{};
    std::array<V, max_series_order / 2 + 1> left{};
    V copies{}, ones{};
    int highest = 0;  // half the order that a modelled pack needs
    lowest_order_.resize(inner.rows.size());
    pack_order_.resize(inner.rows.size());
    for (std::size_t k = 0; k < inner.rows.size(); ++k) {
      const PackedRows<D>& rows = inner.rows[k];
      const V square = squared_norm(inner.phase_size(rows.a));
      const auto matters = (rows.p * (1 + square) > least) & (rows.count > 0);
      const V budget = rows.p * by_weight + evenly, one = select(matters, broadcast<V>(1), V{});
      V error = rows.p * (square + abs(dot<D>(rows.a, inner.ridge))), lowest = broadcast<V>(2);
      left[0] += one;
      copies += one * rows.count;
      ones += one * rows.count * select(rows.a[0] > 0, rows.p, 1 - rows.p);
      const auto diverges = square > select(rows.p < 0.01, broadcast<V>(1), broadcast<V>(0.5));
      auto failed = matters;
      int half = 0;
      while (half < max_series_order / 2 && any(failed)) {
        ++half;
        error *= square;
        failed &= (error * truncation_factor(half, rows.p) > budget) | diverges;
        left[half] += select(failed, one, V{});
        lowest += select(failed, one + one, V{});
      }
      pack_order_[k] = 2 * half;
      highest = std::max(highest, half);
      if ((k + 1) * width % modelled_width == 0 || k + 1 == inner.rows.size()) {
        ++packs[std::exchange(highest, 0)];
      }
      lowest_order_[k] = select(matters, lowest, broadcast<V>(negligible_row));
    }
    double best = INFINITY;
    for (int order = 0; order <= max_series_order; order += 2) {
      const double factors = sum(left[order / 2]);
      double series = 0;
      for (int half = 1; half <= max_series_order / 2 && order > 0; ++half) {
        const int used = std::min(2 * half, order);
        series += packs[half] * (0.45 * Series<D>::terms(used) + 2.5 * used);
      }
      const double cost = seconds(order, series, factors, factors, nodes);
      if (order == 0 || cost < best) best = cost, order_ = order, series_work_ = series;
    }
    ones_ = int(std::round(std::min(sum(ones), 1e6)));
    factor_work_ = counting_work(sum(copies), ones_);
    counting_ = inner.lattice > 0 && ones_ < most_counted_ones &&
                seconds(0, 0, sum(left[0]), factor_work_, flat_nodes) < best;
    if (counting_) order_ = 0, series_work_ = 0;
  }

  // The rows that the series leaves. Those that damp the product most go early, so that nodes where
  // it has vanished can be skipped.
  void choose_factors(const InnerIntegral<D>& inner) {
    for (auto& group : groups_) group.clear();
    for (std::size_t k = 0; k < inner.rows.size(); ++k) {
      const auto chosen = (lowest_order_[k] > order_) & (lowest_order_[k] < negligible_row);
      if (!any(chosen)) continue;
      for (int lane = 0; lane < width; ++lane) {
        const double p = inner.rows[k].p[lane];
        const int group = inner.rows[k].count[lane] > 1 ? 0 : 1 + (p < 0.15) + (p < 0.02);
        if (chosen[lane]) groups_[group].push_back(k * width + lane);
      }
    }
    factors_.size = 0;
    for (const auto& group : groups_) factors_.size += group.size();
    factors_.packs.assign((factors_.size + width - 1) / width, PackedRows<max_dimension>{});
    double work = double(factors_.size);
    std::size_t slot = 0;
    for (const auto& group : groups_) {
      for (const std::size_t t : group) {
        const PackedRows<D>& from = inner.rows[t / width];
        auto& to = factors_.packs[slot / width];
        const std::size_t i = slot++ % width, lane = t % width;
        for (int j = 0; j < D; ++j) to.a[j][i] = from.a[j][lane];
        to.p[i] = from.p[lane];
        to.count[i] = from.count[lane];
        to.margin[i] = from.margin[lane];
        if (to.count[i] > 1) work += 2 * std::log2(to.count[i]);
      }
    }
    if (!counting_) factor_work_ = work;
  }

  void choose_steps(const InnerIntegral<D>& inner) {
    const Symmetric<D> frequencies = inner.phase_size.inverse();
    const double depth = inner.depth + 1;
    for (int j = counting_; j < D; ++j) {
      // Where the window cuts the integrand before it has died, the kernel blurs the law of v.
      const double damped = 0.35 * inner.edge_square / frequencies[packed(j, j)];
      const double decayed = std::max(damped, inner.edge_decay) / depth;
      const double variance = std::max(inner.variance[j], 0.0);
      const double kernel_variance =
          2 * inner.window[packed(j, j)] * (1 - decayed) - variance * decayed;
      const Spacing axis =
          alias_free_spacing(factors_, j, inner.ridge[j], variance, std::max(kernel_variance, 0.0),
                             inner.kurtosis[packed(j, j)], depth);
      step_[j] = axis.step;
      offset_[j] = axis.offset;
    }
    if (inner.lattice == 0) return;
    const double half_period = pi / inner.lattice;
    step_[0] = counting_ ? 2 * half_period : half_period / std::ceil(half_period / step_[0]);
    extent_[0] = std::min(extent_[0], half_period);
  }

  // u' form u = a t^2 + 2 b t + c, where t is the last coordinate.
  static std::array<double, 3> along(const Symmetric<D>& form, const Vector<max_dimension>& u) {
    double b = 0, c = 0;
    for (int i = 0; i < D - 1; ++i) {
      b += form[packed(D - 1, i)] * u[i];
      for (int j = 0; j <= i; ++j) c += (i == j ? 1 : 2) * form[packed(i, j)] * u[i] * u[j];
    }
    return {form[packed(D - 1, D - 1)], b, c};
  }

  void build_lines() {
    if (counting_) {
      // The least value of the form over u_0.
      Vector<D> column;
      for (int j = 0; j < D; ++j) column[j] = damping_form_[packed(j)];
      add_outer<D>(damping_form_, -1 / (column[0] + 1e-9), column);
    }
    product_.lines.clear();
    product_.last_axis = D - 1;
    product_.step = step_[D - 1];
    packs_ = 0;
    build_lines_from<0>({});
    product_.values.resize(packs_);
  }

  template <int Axis>
  void build_lines_from(Vector<max_dimension> u) {
    const bool halved = Axis == int(counting_);
    if constexpr (Axis < D - 1) {
      if (Axis == 0 && counting_) return build_lines_from<1>(u);
      const int count = int(extent_[Axis] / step_[Axis] + 0.5);
      for (int k = halved ? 0 : -count; k < count; ++k) {
        u[Axis] = (k + 0.5) * step_[Axis];
        build_lines_from<Axis + 1>(u);
      }
    } else {
      double low = halved ? 0 : -INFINITY, high = INFINITY;
      for (const Symmetric<D>* form : {&window_form_, &damping_form_}) {
        const auto [a, b, c] = along(*form, u);
        const double discriminant = b * b - a * (c - 1);
        if (!(discriminant > 0)) return;
        low = std::max(low, (-b - std::sqrt(discriminant)) / a);
        high = std::min(high, (-b + std::sqrt(discriminant)) / a);
      }
      const int first = int(std::ceil(low / step_[Axis] - 0.5));
      const int length = int(std::floor(high / step_[Axis] + 0.5)) - first;
      if (length <= 0) return;
      product_.lines.push_back({u, first, length, (length + width - 1) / width, packs_});
      packs_ += product_.lines.back().packs;
    }
  }

  // exp(series + i offset.u)
  void start_values() {
    for (const Line& line : product_.lines) {
      const LineSeries series = order_ ? series_.along(line.u.data()) : LineSeries{};
      double phase = 0;
      for (int j = counting_; j < D - 1; ++j) phase += line.u[j] * offset_[j];
      for (int k = 0; k < line.packs; ++k) {
        const V u = node_coordinates(line.first + k * width, step_[D - 1]);
        V real{}, imaginary{};
        for (int n = order_; n >= 0; --n) {
          real = real * u + series.real[n];
          imaginary = imaginary * u + series.imaginary[n];
        }
        // Beyond its line the series may diverge.
        const auto inside = count_from(0) < double(line.length - k * width);
        const V modulus = select(inside, exp(min(real, V{})), V{});
        const auto [sine, cosine] =
            sincos(select(inside, imaginary, V{}) + phase + u * offset_[D - 1]);
        product_.values[line.offset + k] = {modulus * cosine, modulus * sine};
      }
    }
  }

  // The grid fills the points where both forms are below 1.
  Symmetric<D> window_form_, damping_form_;
  Vector<D> extent_, step_;
  Vector<D> offset_;  // the part of v that is neither in the series nor in the factors
  std::size_t packs_;

  // In a slice with few ones, counting them is cheaper than integrating over u_0.
  bool counting_;
  int ones_;  // among the factors
  int order_;
  std::vector<V> lowest_order_;  // of a series that holds each row well enough
  std::vector<int> pack_order_;  // the highest of those in each pack
  std::array<std::vector<std::size_t>, 4> groups_;
  Factors factors_;
  double factor_work_, series_work_;
  Series<D> series_;
  Product product_;
};

}  // namespace shtarkov::fourier

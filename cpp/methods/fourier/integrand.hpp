// The integrand in w: whitens the rows, shapes the window, and takes the cheaper inner rule.
#pragma once

#include "methods/fourier/flips.hpp"
#include "methods/fourier/grid.hpp"

namespace shtarkov::fourier {

template <int D>
struct PackedDesign {
  struct Block {
    Vector<D, V> x;
    V count;
  };

  PackedDesign(const Design& design, const double* counts)
      : blocks((design.size + width - 1) / width) {
    for (Index t = 0; t < design.size; ++t) {
      for (int j = 0; j < D; ++j) blocks[t / width].x[j][t % width] = design.row(t)[j];
      blocks[t / width].count[t % width] = counts[t];
      size += counts[t];
    }
    std::copy_n(design.weights.metric, D, metric.begin());
  }

  std::vector<Block> blocks;
  Vector<D> metric;
  double size = 0;
};

template <int D>
class Integrand {
 public:
  Integrand(const PackedDesign<D>& design, const Settings& settings)
      : design_(design), settings_(settings), windows_(settings.window_order, D - sliced()) {
    inner_.rows.resize(design.blocks.size());
    inner_.size = design.size;
    inner_.edge_square = settings.stretch * windows_.edge_square();
  }

  // The integrand, to within `allowance`, at the weights other than an intercept. The fields are
  // those of a shell, for one point.
  ShellSum operator()(const double* weights, double allowance) {
    ShellSum result{};
    Vector<D> w{}, penalty_gradient;
    std::copy(weights, weights + D - sliced(), w.begin() + sliced());
    for (int j = 0; j < D; ++j) penalty_gradient[j] = design_.metric[j] * w[j];
    inner_.penalty = dot<D>(penalty_gradient, w) / 2;
    if (sliced()) w[0] = solve_intercept(w);
    find_curvature(w);
    shape_window(penalty_gradient);
    const double packs = std::ceil(double(inner_.rows.size()) * width / modelled_width);
    result.seconds = 3e-7 + 1e-9 * packs * (6 + 5 * D + 16 * sliced());

    result.mass = std::exp(-inner_.penalty) * std::pow(2 * pi, -D / 2.0) / whiten_.determinant;
    if (sliced()) result.mass *= inner_.lattice / std::sqrt(hessian_[0]);
    result.aliased_mass =
        result.mass * std::exp(-std::min(inner_.total_variance, (D + 2) / kurtosis_));
    result.kurtotic_mass = result.mass * std::exp(-12 / std::sqrt(kurtosis_));
    result.discreteness = std::exp(-inner_.penalty - 3 * inner_.total_variance);
    inner_.depth = std::log(result.mass * inner_.phase_size.determinant / allowance);
    if (!(inner_.depth > -2)) return result;
    inner_.depth = std::max(inner_.depth, 3.0);

    const bool few = inner_.total_variance < most_variance_for_flips;
    const double by_flips = few ? flips_.plan(inner_) : INFINITY;
    const double by_grid =
        by_flips > grid_planning_seconds ? grid_.plan(inner_, windows_) : INFINITY;
    const double inner_seconds = std::min(by_flips, by_grid);
    result.seconds += 1e-9 * packs * (few ? 30 : 6) + std::min(inner_seconds, max_seconds);
    if (settings_.pilot) return result;
    if (!(inner_seconds < max_seconds)) {
      std::ranges::fill(result.values, NAN);
      return result;
    }
    PerWindow<double> values = by_flips <= by_grid ? flips_.integrate(inner_, windows_)
                                                   : grid_.integrate(inner_, windows_);
    // The grid assumed that the characteristic function decays as for rows in general position.
    // For rows on a lattice it is periodic, and the grid must be built again, wider.
    if (by_grid < by_flips && inner_.edge_decay > std::max(grid_.measured_decay + 2, 1.0)) {
      inner_.edge_decay = std::max(grid_.measured_decay - 1, 0.0);
      const double again = grid_.plan(inner_, windows_);
      result.seconds += std::min(again, max_seconds);
      if (again < max_seconds) {
        values = grid_.integrate(inner_, windows_);
      } else {
        values.fill(NAN);
      }
    }
    for (int i = 0; i < window_count; ++i) result.values[i] = result.mass * values[i];
    return result;
  }

 private:
  // One point may take this long, which bounds its memory too.
  static constexpr double max_seconds = 0.2;
  // Flips are no rarer than e^-this, which keeps H and its inverse in range between distant rows.
  static constexpr double largest_margin = 250;
  static constexpr double saturated_flips = 1e-100;     // expected flips that are all at that floor
  static constexpr double intercept_tolerance = 3e-6;   // of a Newton step, which squares it
  static constexpr int most_iterations = 200;           // enough to bisect down to rounding
  static constexpr double whitening_tolerance = 1e-12;  // the finest error that can be asked for
  // Past this sum of q_t there are far too many likely sets of flips to list.
  static constexpr double most_variance_for_flips = 12;
  static constexpr double grid_planning_seconds = 4e-6;  // quicker flips are taken at once

  int sliced() const { return D > 1 && settings_.ones > 0; }

  static SHTARKOV_INLINE V flip_probability(V margin) {
    const V odds = exp_in_range(max(-abs(margin), broadcast<V>(-largest_margin)));
    return odds / (1 + odds);
  }

  // The intercept at which `ones` ones are expected. Newton's method runs on the log of the ratio
  // of the two sides of that equation, which is linear where all flips are rare.
  double solve_intercept(Vector<D> w) const {
    const double unit = design_.blocks[0].x[0][0], ones = settings_.ones;
    const double spread = std::sqrt(1 + 0.3 * squared_norm(w) / design_.size);
    double offset = spread * std::log(ones / (design_.size - ones));
    double low = -INFINITY, high = INFINITY, longest_step = 10 * spread;
    for (int iteration = 0; iteration < most_iterations; ++iteration) {
      w[0] = offset / unit;
      V likely{}, up{}, down{}, up_slope{}, down_slope{};
      for (const auto& [x, count] : design_.blocks) {
        const V margin = dot<D>(x, w), p = flip_probability(margin), slope = p * (1 - p);
        const V below = select(margin < 0, count, V{}), above = count - below;
        likely += above;
        up += below * p;
        down += above * p;
        up_slope += below * slope;
        down_slope += above * slope;
      }
      const double excess = sum(likely) - ones;
      const double more = sum(up) + std::max(excess, 0.0), less = sum(down) - std::min(excess, 0.0);
      double step = std::log(less / more) / (sum(up_slope) / more + sum(down_slope) / less);
      if (std::abs(step) < intercept_tolerance || more + less < saturated_flips) {
        return (offset + step) / unit;
      }
      // The floor hides how far the nearest row on one side is, so search by doubling and halving.
      if (std::min(more, less) < saturated_flips) step = std::copysign(longest_step *= 2, step);
      (step > 0 ? low : high) = offset;
      offset += std::clamp(step, -longest_step, longest_step);
      if (!(offset > low && offset < high)) offset = (low + high) / 2;
      if (!(offset > low && offset < high)) return offset / unit;
    }
    return NAN;
  }

  // Sets the margins, the probabilities and H.
  void find_curvature(const Vector<D>& w) {
    Symmetric<D, V> hessian{};
    V total_variance{};
    for (std::size_t k = 0; k < inner_.rows.size(); ++k) {
      const auto& [x, count] = design_.blocks[k];
      PackedRows<D>& rows = inner_.rows[k];
      const V margin = dot<D>(x, w), p = flip_probability(margin), weight = count * p * (1 - p);
      rows.margin = margin;
      rows.p = p;
      rows.count = count;
      add_outer<D>(hessian, weight, x);
      total_variance += weight;
    }
    hessian_ = sum_lanes(hessian);
    for (int j = 0; j < D; ++j) hessian_[packed(j, j)] += design_.metric[j];
    whiten_ = Whitening<D>(hessian_);
    // H squares the condition of the rows, as when those near the boundary form a tight cluster.
    // Whitening the whitened rows restores the digits (Cholesky QR, repeated).
    for (int pass = 0; pass < 2 && whiten_.uncertainty > whitening_tolerance; ++pass) {
      whiten_.follow_with(Whitening<D>(whitened_hessian()));
    }
    inner_.total_variance = sum(total_variance);
    inner_.lattice = sliced() ? 1 / std::sqrt(inner_.total_variance + 1 / (2 * pi)) : 0;
  }

  Symmetric<D> whitened_hessian() const {
    Symmetric<D, V> from_rows{};
    for (std::size_t k = 0; k < inner_.rows.size(); ++k) {
      const PackedRows<D>& rows = inner_.rows[k];
      add_outer<D>(from_rows, rows.count * rows.p * (1 - rows.p), whiten_(design_.blocks[k].x));
    }
    Symmetric<D> hessian = sum_lanes(from_rows);
    for (int j = 0; j < D; ++j) {
      Vector<D> axis{};
      axis[j] = 1;
      add_outer<D>(hessian, design_.metric[j], whiten_(axis));
    }
    return hessian;
  }

  // Whitens the rows and sets their kurtosis. Returns the sum of min(q, 1/2) over the distinct
  // rows: minus the log of the typical size of the product far from u = 0.
  double whiten_rows() {
    Symmetric<D, V> kurtosis{};
    Vector<D, V> hessian_w{};
    V far_decay{};
    const double lattice = inner_.lattice, evenly = 2 / design_.size;
    for (std::size_t k = 0; k < inner_.rows.size(); ++k) {
      PackedRows<D>& rows = inner_.rows[k];
      Vector<D, V> a = whiten_(design_.blocks[k].x);
      if (sliced()) a[0] = V{};
      const V weight = rows.count * rows.p * (1 - rows.p);
      // As |w| grows, H vanishes and the kernel widens, until a separable labeling would be counted
      // again far beyond its maximizer. This term keeps the kernel narrower than the margins.
      const V saturated = rows.margin / (rows.margin * rows.margin + 16);
      add_outer<D>(kurtosis, weight * squared_norm(a) + evenly * rows.count * saturated * saturated,
                   a);
      for (int j = 0; j < D; ++j) hessian_w[j] += weight * rows.margin * a[j];
      far_decay += min(weight, broadcast<V>(0.5));
      if (sliced()) a[0] = broadcast<V>(lattice);
      for (int j = 0; j < D; ++j) rows.a[j] = flip_sign(-a[j], rows.margin);
    }
    inner_.kurtosis = sum_lanes(kurtosis);
    hessian_w_ = sum_lanes(hessian_w);
    return sum(far_decay);
  }

  // A row damps the product only until a.u nears 2 pi, where its factor returns to 1. Its weight
  // is cut by about sinc^2(a.u / 2), at the largest a.u in the window.
  Symmetric<D> find_damping() const {
    const double edge = (1 + sliced()) * windows_.edge_square() / 20;
    const double across = edge * settings_.stretch * inner_.lattice * inner_.lattice;
    Symmetric<D, V> damping{};
    for (const PackedRows<D>& rows : inner_.rows) {
      Vector<D, V> widened = inner_.to_kernel(rows.a);
      if (sliced()) widened[0] = V{};
      const V kept = max(1 - std::min(across, 0.4) - edge * squared_norm(widened), V{});
      add_outer<D>(damping, rows.count * rows.p * (1 - rows.p) * kept * kept, rows.a);
    }
    return sum_lanes(damping);
  }

  // Sets the window, and the quantities by which the inner rules size themselves.
  void shape_window(const Vector<D>& penalty_gradient) {
    const double far_decay = whiten_rows(), lattice = inner_.lattice;
    inner_.ridge = whiten_(penalty_gradient);
    inner_.variance.fill(1);
    Symmetric<D> stretch = scaled(settings_.sharpness, inner_.kurtosis);
    Vector<D> hessian_w = combine(1, hessian_w_, 1, inner_.ridge);  // its product with v is w.g
    double penalized = 0;
    kurtosis_ = 1e-9;
    for (int i = sliced(); i < D; ++i) {
      stretch[packed(i, i)] += settings_.stretch;
      kurtosis_ = std::max(kurtosis_, inner_.kurtosis[packed(i, i)]);
      Vector<D> axis{};
      axis[i] = std::sqrt(design_.metric[i]);
      axis = whiten_(axis);
      penalized += squared_norm(axis);
      for (int j = 0; j < D; ++j) inner_.variance[j] -= axis[j] * axis[j];
    }
    inner_.edge_decay = std::min(
        {far_decay, (D + 2) / kurtosis_, 0.35 * inner_.edge_square * std::max(1 - penalized, 0.0)});

    if (sliced()) stretch[0] = 1, hessian_w[0] = 0;
    const Whitening<D> narrow(stretch);
    inner_.window = narrow.inverse();
    inner_.radial_spread = squared_norm(narrow(hessian_w));
    inner_.to_kernel = Whitening<D>(inner_.window);
    inner_.damping = find_damping();
    Symmetric<D> window_precision = scaled(3.5 / windows_.edge_square(), inner_.window);
    if (sliced()) {
      // Along axis 0 there is no window, and u covers one period.
      inner_.window[0] = 0;
      window_precision[0] = lattice * lattice / (2 * pi);
      inner_.variance[0] = inner_.total_variance * lattice * lattice;
      inner_.kurtosis[0] = lattice * lattice;
    }
    inner_.phase_size = Whitening<D>(combine(1, inner_.damping, 1, window_precision));
  }

  const PackedDesign<D>& design_;
  Settings settings_;
  Windows windows_;
  Symmetric<D> hessian_;
  Vector<D> hessian_w_;  // the rows' part of H w, whitened
  double kurtosis_;      // the largest kurtosis along an axis
  Whitening<D> whiten_;
  InnerIntegral<D> inner_;
  FlipSum<D> flips_;
  TrapezoidRule<D> grid_;
};

}  // namespace shtarkov::fourier

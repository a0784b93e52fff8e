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
    frame_.rows.resize(design.blocks.size());
    frame_.size = design.size;
    frame_.edge_square = settings.stretch * windows_.edge_square();
  }

  // The integrand, to within `allowance`, at the weights other than an intercept. The fields are
  // those of a shell, for one point.
  ShellSum operator()(const double* weights, double allowance) {
    ShellSum result{};
    Vector<D> w{}, force;
    std::copy(weights, weights + D - sliced(), w.begin() + sliced());
    for (int j = 0; j < D; ++j) force[j] = design_.metric[j] * w[j];
    frame_.penalty = dot<D>(force, w) / 2;
    if (sliced()) w[0] = balance(w);
    find_curvature(w);
    shape_window(w, force);
    const double packs = double(frame_.rows.size());
    result.seconds = 3e-7 + 1e-9 * packs * (6 + 5 * D + 16 * sliced());

    result.mass = std::exp(-frame_.penalty) * std::pow(2 * pi, -D / 2.0) / whiten_.determinant;
    if (sliced()) result.mass *= frame_.lattice / std::sqrt(hessian_[0]);
    result.rough_mass = result.mass * std::exp(-std::min(frame_.activity, (D + 2) / hardest_));
    result.hard_mass = result.mass * std::exp(-12 / std::sqrt(hardest_));
    result.scarcity = std::exp(-frame_.penalty - 3 * frame_.activity);
    frame_.depth = std::log(result.mass * frame_.reach.determinant / allowance);
    if (!(frame_.depth > -2)) return result;
    frame_.depth = std::max(frame_.depth, 3.0);

    const bool few = frame_.activity < 12;
    const double by_flips = few ? flips_.plan(frame_) : INFINITY;
    const double by_grid = by_flips > 4e-6 ? grid_.plan(frame_, windows_) : INFINITY;
    const double inner_seconds = std::min(by_flips, by_grid);
    result.seconds += 1e-9 * packs * (few ? 30 : 6) + std::min(inner_seconds, max_seconds);
    if (settings_.survey) return result;
    if (!(inner_seconds < max_seconds)) {
      std::ranges::fill(result.values, NAN);
      return result;
    }
    PerWindow<double> inner = by_flips <= by_grid ? flips_.integrate(frame_, windows_)
                                                  : grid_.integrate(frame_, windows_);
    // The grid was laid for a product that fades as it does for rows in general position. Along a
    // lattice it comes back instead.
    if (by_grid < by_flips && frame_.fading > std::max(grid_.found_fading + 2, 1.0)) {
      frame_.fading = std::max(grid_.found_fading - 1, 0.0);
      const double again = grid_.plan(frame_, windows_);
      result.seconds += std::min(again, max_seconds);
      if (again < max_seconds) {
        inner = grid_.integrate(frame_, windows_);
      } else {
        inner.fill(NAN);
      }
    }
    for (int i = 0; i < window_count; ++i) result.values[i] = result.mass * inner[i];
    return result;
  }

 private:
  // One point may take this long, which bounds its memory too.
  static constexpr double max_seconds = 0.2;

  int sliced() const { return D > 1 && settings_.ones > 0; }

  // The probability of a flip. Its floor keeps H and its inverse in range between distant rows.
  static SHTARKOV_INLINE V flip_probability(V margin) {
    const V odds = exp_in_range(max(-abs(margin), broadcast<V>(-250)));
    return odds / (1 + odds);
  }

  // The intercept at which `ones` ones are expected. Newton's method runs on the log of the ratio
  // of the two sides of that equation, which is linear where all flips are rare.
  double balance(Vector<D> w) const {
    const double unit = design_.blocks[0].x[0][0], ones = settings_.ones;
    const double spread = std::sqrt(1 + 0.3 * squared_norm(w) / design_.size);
    double offset = spread * std::log(ones / (design_.size - ones));
    double low = -INFINITY, high = INFINITY;
    for (int iteration = 0; iteration < 100; ++iteration) {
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
      const double step = std::log(less / more) / (sum(up_slope) / more + sum(down_slope) / less);
      if (std::abs(step) < 3e-6 || more + less < 1e-100) return (offset + step) / unit;
      (step > 0 ? low : high) = offset;
      offset += std::clamp(step, -10 * spread, 10 * spread);
      if (!(offset > low && offset < high)) offset = (low + high) / 2;
    }
    return offset / unit;
  }

  // Sets the margins, the probabilities and H.
  void find_curvature(const Vector<D>& w) {
    Symmetric<D, V> hessian{};
    V activity{};
    for (std::size_t k = 0; k < frame_.rows.size(); ++k) {
      const auto& [x, count] = design_.blocks[k];
      PackedRows<D>& rows = frame_.rows[k];
      const V margin = dot<D>(x, w), p = flip_probability(margin), weight = count * p * (1 - p);
      rows.margin = margin;
      rows.p = p;
      rows.count = count;
      add_outer<D>(hessian, weight, x);
      activity += weight;
    }
    hessian_ = sum_lanes(hessian);
    for (int j = 0; j < D; ++j) hessian_[packed(j, j)] += design_.metric[j];
    whiten_ = Whitening<D>(hessian_);
    frame_.activity = sum(activity);
    frame_.lattice = sliced() ? 1 / std::sqrt(frame_.activity + 1 / (2 * pi)) : 0;
  }

  // Whitens the rows and sets their kurtosis. Returns the sum of min(q, 1/2) over the distinct
  // rows: minus the log of the typical size of the product far from u = 0.
  double whiten_rows() {
    Symmetric<D, V> kurtosis{};
    V variety{};
    const double lattice = frame_.lattice, evenly = 2 / design_.size;
    for (std::size_t k = 0; k < frame_.rows.size(); ++k) {
      PackedRows<D>& rows = frame_.rows[k];
      Vector<D, V> a = whiten_(design_.blocks[k].x);
      if (sliced()) a[0] = V{};
      const V weight = rows.count * rows.p * (1 - rows.p);
      // This term keeps the kernel narrow against the margins once every row has saturated. Without
      // it a separable labeling comes back into reach far beyond its maximizer.
      const V remote = rows.margin / (rows.margin * rows.margin + 16);
      add_outer<D>(kurtosis, weight * squared_norm(a) + evenly * rows.count * remote * remote, a);
      variety += min(weight, broadcast<V>(0.5));
      if (sliced()) a[0] = broadcast<V>(lattice);
      for (int j = 0; j < D; ++j) rows.a[j] = flip_sign(-a[j], rows.margin);
    }
    frame_.kurtosis = sum_lanes(kurtosis);
    return sum(variety);
  }

  // A row damps the product only until a.u nears 2 pi, where its factor returns to 1. Its weight
  // is cut by about sinc^2(a.u / 2), at the largest a.u in the window.
  Symmetric<D> find_damping() const {
    const double edge = (1 + sliced()) * windows_.edge_square() / 20;
    const double across = edge * settings_.stretch * frame_.lattice * frame_.lattice;
    Symmetric<D, V> damping{};
    for (const PackedRows<D>& rows : frame_.rows) {
      Vector<D, V> widened = frame_.sharpen(rows.a);
      if (sliced()) widened[0] = V{};
      const V kept = max(1 - std::min(across, 0.4) - edge * squared_norm(widened), V{});
      add_outer<D>(damping, rows.count * rows.p * (1 - rows.p) * kept * kept, rows.a);
    }
    return sum_lanes(damping);
  }

  void shape_window(const Vector<D>& w, const Vector<D>& force) {
    const double variety = whiten_rows(), lattice = frame_.lattice;
    frame_.pull = whiten_(force);
    frame_.variance.fill(1);
    Symmetric<D> stretch = scaled(settings_.sharpness, frame_.kurtosis);
    Vector<D> lever{};  // H w, which whitens to the vector whose product with v is w.g
    double penalized = 0;
    hardest_ = 1e-9;
    for (int i = sliced(); i < D; ++i) {
      stretch[packed(i, i)] += settings_.stretch;
      hardest_ = std::max(hardest_, frame_.kurtosis[packed(i, i)]);
      Vector<D> axis{};
      axis[i] = std::sqrt(design_.metric[i]);
      axis = whiten_(axis);
      penalized += squared_norm(axis);
      for (int j = 0; j < D; ++j) frame_.variance[j] -= axis[j] * axis[j];
    }
    for (int i = 0; i < D; ++i) {
      for (int j = 0; j < D; ++j)
        lever[i] += hessian_[packed(std::max(i, j), std::min(i, j))] * w[j];
    }
    lever = whiten_(lever);
    frame_.fading = std::min(
        {variety, (D + 2) / hardest_, 0.35 * frame_.edge_square * std::max(1 - penalized, 0.0)});

    if (sliced()) stretch[0] = 1, lever[0] = 0;
    const Whitening<D> narrow(stretch);
    frame_.window = narrow.inverse();
    frame_.radial_spread = squared_norm(narrow(lever));
    frame_.sharpen = Whitening<D>(frame_.window);
    frame_.damping = find_damping();
    Symmetric<D> confinement = scaled(3.5 / windows_.edge_square(), frame_.window);
    if (sliced()) {
      // Along axis 0 there is no window, and u covers one period.
      frame_.window[0] = 0;
      confinement[0] = lattice * lattice / (2 * pi);
      frame_.variance[0] = frame_.activity * lattice * lattice;
      frame_.kurtosis[0] = lattice * lattice;
    }
    frame_.reach = Whitening<D>(mix(1, frame_.damping, 1, confinement));
  }

  const PackedDesign<D>& design_;
  Settings settings_;
  Windows windows_;
  Symmetric<D> hessian_;
  double hardest_;  // the largest kurtosis along an axis
  Whitening<D> whiten_;
  Frame<D> frame_;
  FlipSum<D> flips_;
  Grid<D> grid_;
};

}  // namespace shtarkov::fourier

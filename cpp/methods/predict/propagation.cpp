#include "methods/predict/propagation.hpp"

#include "linalg/factor.hpp"
#include "methods/predict/row_site.hpp"

namespace shtarkov {
namespace {

// One update may take away this share of the precision of z at most, which keeps C positive.
constexpr double largest_release = 0.5;
// A look ahead changes the cavity's log odds by this much at most: more means that a refit has not
// converged.
constexpr double largest_correction = 3;
// One sweep does not absorb a surprising label. A change of more than this earns a second.
constexpr double settled_correction = 0.15;
constexpr Index rows_for_median = 100;
constexpr Index multiplier_steps = 3;       // in a sweep over all rows
constexpr double first_curvature = 0.1;     // a typical q, for the first guess at H
constexpr double multiplier_damping = 0.7;  // the sites answer a step, which Newton's rule ignores

// Where each part starts among the rows of the table. Pickles hold the table, so append only.
struct Layout {
  static constexpr Index log_weight = 0, log_odds = 1, next_site = 2, mean = 3;
  Index covariance;       // C, packed
  Index sites;            // for each row its precision, and its precision times its mean
  Index inverse_hessian;  // K, packed
  Index hessian_sites;    // for each row its precision in K^-1, and its term of log_sum
  Index multiplier, bound, log_sum;

  explicit Layout(const Design& design)
      : covariance(mean + design.dimension()),
        sites(covariance + packed(design.dimension())),
        inverse_hessian(sites + 2 * design.size),
        hessian_sites(inverse_hessian + packed(design.dimension())),
        multiplier(hessian_sites + 2 * design.size),
        bound(multiplier + 1),
        log_sum(multiplier + 2) {}
};

// On a ball, each labeling's F is below the penalized F plus multiplier * bound / 2 by a gap that
// grows with u = metric.w^2 - bound: it is u^2 / (4 give), until the labeling's own multiplier
// reaches zero. This is log E exp(-gap) for a normal u.
double log_share_of_ball(double mean, double variance, double give, double multiplier) {
  const auto log_normal_tail = [](double x) {
    return x < 20 ? std::log(std::erfc(x / std::numbers::sqrt2) / 2)
                  : -x * x / 2 - std::log(x * std::sqrt(2 * std::numbers::pi));
  };
  const double spread = 2 * give + variance, kept = 2 * give / spread, joint = -give * multiplier;
  const double on_sphere = (std::log(kept) - mean * mean / spread) / 2 +
                           log_normal_tail((joint - kept * mean) / std::sqrt(kept * variance));
  const double tilt = multiplier * variance / 2;
  const double inside = multiplier * (mean + (tilt - joint) / 2) / 2 +
                        log_normal_tail((mean + tilt - joint) / std::sqrt(variance));
  return std::max(on_sphere, inside) + softplus(-std::abs(on_sphere - inside));
}

// One pack of a table's columns. With a Pair for V, it is the same pack of two tables that follow
// each other in memory; their long chains of dependent steps then overlap.
template <class V>
class Lanes {
  using Site = RowSite<V>;

 public:
  Lanes(const Design& design, const SiteTable& table, Index first)
      : design_(design),
        layout_(design),
        cursor_{table.entries + first, table.penalties, table.penalties * (layout_.log_sum + 1)},
        products_(2 * design.dimension()) {}

  SHTARKOV_INLINE V get(Index row) const { return cursor_.moved(row).get(); }
  SHTARKOV_INLINE void set(Index row, V value) { cursor_.moved(row).set(value); }

  V log_odds(Index t) { return marginal(design_.row(t)).without(site_of(t)).log_odds(); }

  // `sign` is 1 for the label 1, -1 for the label 0, and 0 for an open row.
  void refit(Index t, V sign) {
    const Marginal<V> whole = marginal(design_.row(t));
    const Site old = site_of(t);
    const Marginal<V> cavity = whole.without(old);
    const RowFactor<V> factor = sign[0] ? cavity.seen_factor(sign) : cavity.open_factor();
    const Site aim = cavity.matched(factor);

    const auto proper = old.precision * whole.variance < 1 - least_cavity_share;
    const V release =
        max((old.precision - aim.precision) * whole.variance, broadcast<V>(largest_release));
    const V share = select(proper, largest_release / release, V{});
    const Site change{share * (aim.precision - old.precision), share * (aim.shift - old.shift),
                      select(proper, aim.curvature - old.curvature, V{})};
    const Site site{old.precision + change.precision, old.shift + change.shift,
                    old.curvature + change.curvature};
    add(whole, change);

    // The log of the sum is that of the Gaussian part plus, for each row, what its site leaves out.
    const Index at = layout_.sites + 2 * t, hessian_at = layout_.hessian_sites + 2 * t;
    const V term = select(proper, factor.log_mean - cavity.log_gain(site), get(hessian_at + 1));
    set(layout_.log_sum, get(layout_.log_sum) + term - get(hessian_at + 1));
    set(at, site.precision);
    set(at + 1, site.shift);
    set(hessian_at, site.curvature);
    set(hessian_at + 1, term);
  }

  // `next` is the sign of the row after the labels.
  void sweep(std::span<const double> labels, V next, const Sweep& sweep) {
    const Index seen = std::ssize(labels);
    Index t = Index(get(Layout::next_site)[0]);
    for (Index k = 0; k < sweep.refits; ++k, t = (t + sweep.stride) % sweep.rows) {
      throw_if_stopped();
      if (design_.weights.ball && k % (1 + sweep.rows / multiplier_steps) == 0) adjust_multiplier();
      refit(t, t < seen ? broadcast<V>(2 * labels[t] - 1) : t == seen ? next : V{});
    }
    set(Layout::next_site, broadcast<V>(double(t)));
  }

  // The log of the sum over the class of weights, which for a ball is less than the table's.
  std::array<double, lanes<V>> log_sums() const {
    std::array<double, lanes<V>> sums;
    const V penalized = get(layout_.log_sum), multiplier = get(layout_.multiplier);
    for (int lane = 0; lane < lanes<V>; ++lane) sums[lane] = penalized[lane];
    if (!design_.weights.ball) return sums;
    const Norm norm = squared_norm();
    const V excess = norm.mean - get(layout_.bound);
    for (int lane = 0; lane < lanes<V>; ++lane) {
      const double give = std::max(norm.give[lane], 1e-12);
      const double variance = std::max(2 * (norm.rate[lane] - give), 1e-6 * give);
      sums[lane] += log_share_of_ball(excess[lane], variance, give, multiplier[lane]);
    }
    return sums;
  }

  // Leaves C x and K x in products_, for add().
  Marginal<V> marginal(const double* x) {
    const int d = design_.dimension();
    const Cursor C = cursor_.moved(layout_.covariance), K = cursor_.moved(layout_.inverse_hessian);
    V* __restrict products = products_.data();
    Marginal<V> z{};
    for (int i = 0; i < d; ++i) {
      V by_c{}, by_k{};
      // Along row i of the packed triangle, and then down its column.
      for (Index j = 0, entry = packed(i); j < d; entry += j < i ? 1 : j + 1, ++j) {
        by_c += C.moved(entry).get() * x[j];
        by_k += K.moved(entry).get() * x[j];
      }
      z = {z.mean + get(Layout::mean + i) * x[i], z.variance + by_c * x[i],
           z.response + by_k * x[i]};
      products[i] = by_c;
      products[d + i] = by_k;
    }
    return {z.mean, max(z.variance, V{}), max(z.response, V{})};
  }

 private:
  // A row of the table. Loops keep a copy, which their stores cannot alias.
  struct Cursor {
    double* entry;
    Index stride, table_size;

    SHTARKOV_INLINE Cursor moved(Index rows) const {
      return {entry + rows * stride, stride, table_size};
    }
    SHTARKOV_INLINE V get() const {
      if constexpr (is_pair<V>) {
        return {load<Pack<double>>(entry), load<Pack<double>>(entry + table_size)};
      } else {
        return load<V>(entry);
      }
    }
    SHTARKOV_INLINE void set(V value) const {
      if constexpr (is_pair<V>) {
        store(entry, value.lower);
        store(entry + table_size, value.upper);
      } else {
        store(entry, value);
      }
    }
  };

  // Of metric.w^2: its mean, minus the derivative of that in the multiplier, and the part of that
  // derivative which is left for a fixed labeling. Last, the trace of metric C.
  struct Norm {
    V mean, rate, give, trace;
  };

  SHTARKOV_INLINE Site site_of(Index t) const {
    const Index at = layout_.sites + 2 * t;
    return {get(at), get(at + 1), get(layout_.hessian_sites + 2 * t)};
  }

  // Sherman and Morrison's update, along the x of the last marginal().
  void add(const Marginal<V>& z, const Site& change) {
    const int d = design_.dimension();
    const V narrowing = 1 / (1 + change.precision * z.variance);
    const V step = (change.shift - change.precision * z.mean) * narrowing;
    const V from_c = change.precision * narrowing,
            from_k = change.curvature / (1 + change.curvature * z.response);
    const V* __restrict products = products_.data();
    const Cursor mean = cursor_.moved(Layout::mean);
    Cursor C = cursor_.moved(layout_.covariance), K = cursor_.moved(layout_.inverse_hessian);
    for (int i = 0; i < d; ++i) {
      mean.moved(i).set(mean.moved(i).get() + step * products[i]);
      const V by_c = from_c * products[i], by_k = from_k * products[d + i];
      for (int j = 0; j <= i; ++j, C = C.moved(1), K = K.moved(1)) {
        C.set(C.get() - by_c * products[j]);
        K.set(K.get() - by_k * products[d + j]);
      }
    }
    set(layout_.log_sum, get(layout_.log_sum) + z.log_gain(change));
  }

  Norm squared_norm() const {
    const double* metric = design_.weights.metric;
    Norm norm{};
    for (int i = 0; i < design_.dimension(); ++i) {
      const V mean = get(Layout::mean + i);
      for (int j = 0; j <= i; ++j) {
        const V c = get(layout_.covariance + packed(i, j)),
                k = get(layout_.inverse_hessian + packed(i, j)),
                means = mean * get(Layout::mean + j);
        const double weight = (i == j ? 1 : 2) * metric[i] * metric[j];
        norm.rate += weight * (2 * means * c + c * c - k * k);
        norm.give += 2 * weight * (means + c - k) * k;
        if (i == j) norm.mean += metric[i] * (means + c - k), norm.trace += metric[i] * c;
      }
    }
    return norm;
  }

  // On the ball F is the least, over multipliers, of the penalized F plus multiplier * bound / 2.
  // This takes a damped Newton step towards the multiplier that makes the same least for the sum.
  void adjust_multiplier() {
    const int d = design_.dimension();
    const double* metric = design_.weights.metric;
    const auto [norm, rate, give, trace] = squared_norm();
    const V multiplier = get(layout_.multiplier), bound = get(layout_.bound);
    // The step is taken in norm^(-1/2), which is nearly linear in the multiplier.
    const V newton =
        2 * norm * (sqrt(max(norm, V{}) / bound) - 1) / max(rate, broadcast<V>(1e-300));
    const V step = max(multiplier_damping * newton, -min(multiplier, largest_release / trace));
    std::vector<double> axis(d);
    for (int j = 0; j < d; ++j) {
      axis[j] = std::sqrt(metric[j]);
      add(marginal(axis.data()), {step, V{}, step});
      axis[j] = 0;
    }
    set(layout_.multiplier, multiplier + step);
    set(layout_.log_sum, get(layout_.log_sum) + step * bound / 2);
  }

  const Design design_;
  const Layout layout_;
  const Cursor cursor_;
  std::vector<V> products_;
};

using V = Pack<double>;

bool copies_all(const Design& design, const Sweep& sweep) { return 2 * sweep.refits > design.size; }

// Copies what a round reads or changes: all but the sites that neither row t nor the sweep reaches.
void copy_for_round(const Design& design, Index t, const Sweep& sweep, Index next_site,
                    const double* from, const SiteTable& to) {
  const Layout layout(design);
  const auto copy = [&](Index begin, Index end) {
    std::copy(from + begin * to.penalties, from + end * to.penalties,
              to.entries + begin * to.penalties);
  };
  if (copies_all(design, sweep)) return copy(0, layout.log_sum + 1);
  copy(0, layout.sites);
  copy(layout.inverse_hessian, layout.hessian_sites);
  copy(layout.multiplier, layout.log_sum + 1);
  for (Index k = 0; k <= sweep.refits; ++k) {
    for (const Index first : {layout.sites, layout.hessian_sites}) {
      copy(first + 2 * t, first + 2 * t + 2);
    }
    t = std::exchange(next_site, (next_site + sweep.stride) % sweep.rows);
  }
}

Index next_site_of(const SiteTable& table) {
  return Index(table.entries[Layout::next_site * table.penalties]);
}

}  // namespace

std::vector<double> start_sites(const Design& design, const double* precisions,
                                const double* bounds, Index penalties) {
  const Layout layout(design);
  const double size = double(design.size);
  std::vector<double> table((layout.log_sum + 1) * penalties);
  for (Index lane = 0; lane < penalties; ++lane) {
    const auto at = [&](Index row) -> double& { return table[row * penalties + lane]; };
    for (Index t = 0; t < design.size; ++t) {
      at(layout.sites + 2 * t) = 1 / size;
      at(layout.hessian_sites + 2 * t) = first_curvature;
    }
    at(layout.bound) = bounds[lane];
    for (int j = 0; j < design.dimension(); ++j) {
      const double precision = precisions[j * penalties + lane];
      const double c = at(layout.covariance + packed(j, j)) = 1 / (precision + 1);
      const double k = at(layout.inverse_hessian + packed(j, j)) =
          1 / (precision + first_curvature * size);
      at(layout.log_sum) += std::log(c / k) / 2;
    }
  }
  return table;
}

double median_response(const Design& design, const SiteTable& table) {
  Lanes<V> pack(design, table, 0);
  std::vector<double> responses;
  for (Index t = 0; t < design.size; t += 1 + design.size / rows_for_median) {
    responses.push_back(pack.marginal(design.row(t)).response[0]);
  }
  std::ranges::sort(responses);
  return responses[responses.size() / 2];
}

void refit_sites(const Design& design, std::span<const double> labels, const Sweep& sweep,
                 const SiteTable& table) {
  for (Index first = 0; first < table.penalties; first += lanes<V>) {
    Lanes<V>(design, table, first).sweep(labels, V{}, sweep);
  }
}

double predict(const Design& design, Index t, const SiteTable& table) {
  const double top = *std::max_element(table.entries, table.entries + table.penalties);
  V total{}, one{};
  for (Index first = 0; first < table.penalties; first += lanes<V>) {
    Lanes<V> pack(design, table, first);
    const V odds = pack.log_odds(t), weight = exp(pack.get(Layout::log_weight) - top);
    // A lane whose iteration has diverged tosses a coin, and so loses its weight.
    pack.set(Layout::log_odds, select(abs(odds) < HUGE_VAL, odds, V{}));
    total += weight;
    one += weight * expit(pack.get(Layout::log_odds));
  }
  return sum(one) / sum(total);
}

void observe(const Design& design, std::span<const double> labels, const Sweep& sweep,
             const SiteTable& table) {
  for (Index first = 0; first < table.penalties; first += lanes<V>) {
    Lanes<V> pack(design, table, first);
    const V loss = softplus((1 - 2 * labels.back()) * pack.get(Layout::log_odds));
    pack.set(Layout::log_weight, pack.get(Layout::log_weight) - loss);
    pack.refit(std::ssize(labels) - 1, broadcast<V>(2 * labels.back() - 1));
    pack.sweep(labels, V{}, sweep);
  }
}

double look_ahead(const Design& design, std::span<const double> labels, const Sweep& sweep,
                  const SiteTable& table, double* outcomes) {
  const Index size = (Layout(design).log_sum + 1) * table.penalties;
  for (const int label : {0, 1}) {
    copy_for_round(design, std::ssize(labels), sweep, next_site_of(table), table.entries,
                   {outcomes + label * size, table.penalties});
  }
  const double top = *std::max_element(table.entries, table.entries + table.penalties);
  const Pair signs{broadcast<V>(-1), broadcast<V>(1)};
  Pair<V> masses{};
  bool again = false;
  for (Index first = 0; first < table.penalties; first += lanes<V>) {
    Lanes<Pair<V>> both(design, {outcomes, table.penalties}, first);
    both.refit(std::ssize(labels), signs);
    const V cavity = both.get(Layout::log_odds).lower, most = broadcast<V>(largest_correction);
    const auto correction_after_sweep = [&] {
      both.sweep(labels, signs, sweep);
      const auto sums = both.log_sums();
      return load<V>(&sums[lanes<V>]) - load<V>(&sums[0]) - cavity;
    };
    V correction = correction_after_sweep();
    // The first column decides for all, whatever the width of a pack.
    if (first == 0)
      again = copies_all(design, sweep) && std::abs(correction[0]) > settled_correction;
    if (again) correction = correction_after_sweep();
    const V odds =
        cavity + select(abs(correction) < HUGE_VAL, min(max(correction, -most), most), V{});
    const Pair log_weights = both.get(Layout::log_weight) - Pair{softplus(odds), softplus(-odds)};
    both.set(Layout::log_weight, log_weights);
    masses += exp(log_weights - top);
  }
  return sum(masses.upper) / sum(masses);
}

void adopt_outcome(const Design& design, Index t, const Sweep& sweep, const SiteTable& table,
                   const double* outcome) {
  copy_for_round(design, t, sweep, next_site_of(table), outcome, table);
}

}  // namespace shtarkov

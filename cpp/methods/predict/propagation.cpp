#include "methods/predict/propagation.hpp"

#include "linalg/factor.hpp"
#include "methods/predict/row_factor.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;

// A site that holds all but this share of the precision has no proper cavity, and is left alone.
constexpr double least_cavity_share = 1e-6;
// One update may take away this share of the precision of z at most, which keeps C positive.
constexpr double largest_release = 0.5;
// Where single rows move the fit far, negative precisions make the scale of w oscillate. They are
// damped, to half at this value of x'Kx.
constexpr double convexity_limit = 10;
constexpr Index rows_for_median = 500;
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

// What a site, or a change in one, multiplies by: exp(shift z - precision z^2 / 2) in the normal
// law of covariance C, and `curvature` x x' more in K^-1.
struct RowSite {
  V precision, shift, curvature;
};

// The law of z = x.w: its mean, x'Cx and x'Kx.
struct Marginal {
  V mean, variance, response;

  SHTARKOV_INLINE Marginal without(const RowSite& site) const {
    const V least = broadcast<V>(least_cavity_share);
    const V widening = 1 / max(1 - site.precision * variance, least);
    return {(mean - variance * site.shift) * widening, variance * widening,
            response / max(1 - site.curvature * response, least)};
  }

  // What adding the site adds to the log of the sum.
  SHTARKOV_INLINE V log_gain(const RowSite& site) const {
    const V narrowing = 1 / (1 + site.precision * variance);
    const V exponent =
        site.shift * (2 * mean + site.shift * variance) - site.precision * mean * mean;
    return (log((1 + site.curvature * response) * narrowing) + exponent * narrowing) / 2;
  }

  SHTARKOV_INLINE RefitGain<V> refit_gain() const {
    return {max(variance - response, V{}), response};
  }
};

// One pack of the table's columns.
class Lanes {
 public:
  Lanes(const Design& design, const SiteTable& table, Index first)
      : design_(design),
        layout_(design),
        entries_(table.entries + first),
        stride_(table.penalties),
        products_(2 * design.dimension()) {}

  V get(Index row) const { return load<V>(entries_ + row * stride_); }
  void set(Index row, V value) { store(entries_ + row * stride_, value); }

  V log_odds(Index t) {
    const Marginal cavity = marginal(design_.row(t)).without(site_of(t));
    const RefitGain<V> gain = cavity.refit_gain();
    return gain(cavity.mean).log_mean - gain(-cavity.mean).log_mean;
  }

  void refit(Index t, std::span<const double> labels) {
    const Marginal whole = marginal(design_.row(t));
    const RowSite old = site_of(t);
    const Marginal cavity = whole.without(old);
    const RefitGain<V> gain = cavity.refit_gain();
    const bool seen = t < std::ssize(labels);
    RowFactor<V> factor = gain(seen && labels[t] ? cavity.mean : -cavity.mean);
    if (!seen || !labels[t]) factor = mirrored(factor);
    if (seen) {
      factor.curvature = max(factor.curvature, V{});
    } else {
      factor = either(factor, gain(cavity.mean));
      const V kept = convexity_limit / (convexity_limit + cavity.response);
      factor.curvature = max(factor.curvature, kept * factor.curvature);
    }
    // The loss has curvature in [0, 1/4], which bounds both precisions.
    const V curvature = min(factor.curvature, 1 / (4 + cavity.variance));
    const V stiffness = min(max(factor.stiffness, V{}), 1 / (4 + cavity.response));
    const V to_site = 1 / (1 - curvature * cavity.variance);
    RowSite change{curvature * to_site - old.precision,
                   (factor.slope + curvature * cavity.mean) * to_site - old.shift,
                   stiffness / (1 - stiffness * cavity.response) - old.curvature};

    const auto proper = old.precision * whole.variance < 1 - least_cavity_share;
    const V release = max(-change.precision * whole.variance, broadcast<V>(largest_release));
    const V share = select(proper, largest_release / release, V{});
    change = {share * change.precision, share * change.shift,
              select(proper, change.curvature, V{})};
    const RowSite site{old.precision + change.precision, old.shift + change.shift,
                       old.curvature + change.curvature};

    // The log of the sum is that of the Gaussian part plus, for each row, what its site leaves out.
    const Index at = layout_.sites + 2 * t, hessian_at = layout_.hessian_sites + 2 * t;
    const V term = select(proper, factor.log_mean - cavity.log_gain(site), get(hessian_at + 1));
    set(layout_.log_sum, get(layout_.log_sum) + term - get(hessian_at + 1));
    set(at, site.precision);
    set(at + 1, site.shift);
    set(hessian_at, site.curvature);
    set(hessian_at + 1, term);
    add(whole, change);
  }

  void sweep(std::span<const double> labels, const Sweep& sweep) {
    Index t = Index(get(Layout::next_site)[0]);
    for (Index k = 0; k < sweep.refits; ++k, t = (t + sweep.stride) % sweep.rows) {
      throw_if_stopped();
      if (design_.weights.ball && k % sweep.rows == 0) adjust_multiplier();
      refit(t, labels);
    }
    set(Layout::next_site, broadcast<V>(double(t)));
  }

  // Leaves C x and K x in products_, for add().
  Marginal marginal(const double* x) {
    const int d = design_.dimension();
    V mean{};
    for (int i = 0; i < d; ++i) mean += get(Layout::mean + i) * x[i];
    return {mean, multiply(layout_.covariance, x, &products_[0]),
            multiply(layout_.inverse_hessian, x, &products_[d])};
  }

 private:
  RowSite site_of(Index t) const {
    const Index at = layout_.sites + 2 * t;
    return {get(at), get(at + 1), get(layout_.hessian_sites + 2 * t)};
  }

  // Leaves M x in `product`, and returns x'M x.
  SHTARKOV_INLINE V multiply(Index matrix, const double* x, V* __restrict product) const {
    const Index stride = stride_;
    const double* entry = entries_ + matrix * stride;
    const int d = design_.dimension();
    for (int i = 0; i < d; ++i, entry += stride) {
      V total{};
      for (int j = 0; j < i; ++j, entry += stride) {
        total += load<V>(entry) * x[j];
        product[j] += load<V>(entry) * x[i];
      }
      product[i] = total + load<V>(entry) * x[i];
    }
    V form{};
    for (int i = 0; i < d; ++i) form += product[i] * x[i];
    return max(form, V{});
  }

  // M -= weight * product product'
  SHTARKOV_INLINE void subtract_outer(Index matrix, V weight, const V* __restrict product) {
    const Index stride = stride_;
    double* entry = entries_ + matrix * stride;
    for (int i = 0, d = design_.dimension(); i < d; ++i) {
      const V scaled = weight * product[i];
      for (int j = 0; j <= i; ++j, entry += stride)
        store(entry, load<V>(entry) - scaled * product[j]);
    }
  }

  // Sherman and Morrison's update, along the x of the last marginal().
  void add(const Marginal& z, const RowSite& change) {
    const int d = design_.dimension();
    const V narrowing = 1 / (1 + change.precision * z.variance);
    const V step = (change.shift - change.precision * z.mean) * narrowing;
    for (int i = 0; i < d; ++i) set(Layout::mean + i, get(Layout::mean + i) + step * products_[i]);
    subtract_outer(layout_.covariance, change.precision * narrowing, &products_[0]);
    subtract_outer(layout_.inverse_hessian, change.curvature / (1 + change.curvature * z.response),
                   &products_[d]);
    set(layout_.log_sum, get(layout_.log_sum) + z.log_gain(change));
  }

  // On the ball F is the least, over multipliers, of the penalized F plus multiplier * bound / 2.
  // This takes a damped Newton step towards the multiplier that makes the same least for the sum.
  void adjust_multiplier() {
    const int d = design_.dimension();
    const double* metric = design_.weights.metric;
    V norm{}, rate{}, trace{};  // E metric.w^2, minus its derivative, and the trace of metric C
    for (int i = 0; i < d; ++i) {
      const V mean = get(Layout::mean + i);
      for (int j = 0; j <= i; ++j) {
        const V c = get(layout_.covariance + packed(i, j)),
                k = get(layout_.inverse_hessian + packed(i, j));
        rate += (i == j ? 1 : 2) * metric[i] * metric[j] *
                (2 * mean * get(Layout::mean + j) * c + c * c - k * k);
        if (i == j) norm += metric[i] * (mean * mean + c - k), trace += metric[i] * c;
      }
    }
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
  double* const entries_;
  const Index stride_;
  std::vector<V> products_;
};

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
  Lanes pack(design, table, 0);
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
    Lanes(design, table, first).sweep(labels, sweep);
  }
}

double predict(const Design& design, Index t, const SiteTable& table) {
  const double top = *std::max_element(table.entries, table.entries + table.penalties);
  V total{}, one{};
  for (Index first = 0; first < table.penalties; first += lanes<V>) {
    Lanes pack(design, table, first);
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
    Lanes pack(design, table, first);
    const V loss = softplus((1 - 2 * labels.back()) * pack.get(Layout::log_odds));
    pack.set(Layout::log_weight, pack.get(Layout::log_weight) - loss);
    pack.refit(std::ssize(labels) - 1, labels);
    pack.sweep(labels, sweep);
  }
}

}  // namespace shtarkov

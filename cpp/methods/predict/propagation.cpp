#include "methods/predict/propagation.hpp"

#include "linalg/factor.hpp"
#include "loss/site.hpp"
#include "methods/predict/logistic_normal.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;

// Where each part starts among the rows of the table.
struct Layout {
  static constexpr Index log_weight = 0, log_odds = 1, next_site = 2, mean = 3;
  Index covariance;  // packed
  Index sites;       // for each row its precision, and its precision times its mean
  Index end;

  explicit Layout(const Design& design)
      : covariance(mean + design.dimension()),
        sites(covariance + packed(design.dimension())),
        end(sites + 2 * design.size) {}
};

// The posteriors of one pack of priors.
class Lanes {
 public:
  Lanes(const Design& design, const Posteriors& all, Index first)
      : design_(design),
        layout_(design),
        table_(all.table + first),
        stride_(all.priors),
        towards_(design.dimension()) {}

  V get(Index row) const { return load<V>(table_ + row * stride_); }
  void set(Index row, V value) { store(table_ + row * stride_, value); }

  V log_odds(Index t) {
    const auto [mean, variance] = marginal(design_.row(t));
    const V rarer = LogisticNormal<V>(-abs(mean), variance).value();
    return flip_sign(log((1 - rarer) / rarer), mean);
  }

  void refit(Index t, double label) {
    const double* x = design_.row(t);
    const Index site = layout_.sites + 2 * t;
    const auto [mean, variance] = marginal(x);
    const V old_precision = get(site), old_pull = get(site + 1);
    const auto [precision, pull] = Site<V>{old_precision, old_pull}.matched<LogisticNormal<V>>(
        broadcast<V>(2 * label - 1), mean, variance);
    set(site, precision);
    set(site + 1, pull);

    // Sherman and Morrison's update.
    const V added = precision - old_precision;
    const V shrink = 1 / max(1 + added * variance, broadcast<V>(1e-9));
    const V step = (pull - old_pull - added * mean) * shrink, contraction = added * shrink;
    const V* __restrict towards = towards_.data();
    const Index stride = stride_;
    double* entry = table_ + layout_.covariance * stride;
    for (int i = 0, d = design_.dimension(); i < d; ++i) {
      set(Layout::mean + i, get(Layout::mean + i) + step * towards[i]);
      const V scaled = contraction * towards[i];
      for (int j = 0; j <= i; ++j, entry += stride) {
        store(entry, load<V>(entry) - scaled * towards[j]);
      }
    }
  }

 private:
  // The mean and variance of z = x.w. Leaves the covariance of w with z in towards_.
  SHTARKOV_INLINE std::pair<V, V> marginal(const double* x) {
    V* __restrict towards = towards_.data();
    const Index stride = stride_;
    const double* entry = table_ + layout_.covariance * stride;
    const int d = design_.dimension();
    for (int i = 0; i < d; ++i, entry += stride) {
      V total{};
      for (int j = 0; j < i; ++j, entry += stride) {
        total += load<V>(entry) * x[j];
        towards[j] += load<V>(entry) * x[i];
      }
      towards[i] = total + load<V>(entry) * x[i];
    }
    V mean{}, variance{};
    for (int i = 0; i < d; ++i) {
      mean += get(Layout::mean + i) * x[i];
      variance += towards[i] * x[i];
    }
    return {mean, max(variance, V{})};
  }

  const Design design_;
  const Layout layout_;
  double* const table_;
  const Index stride_;
  std::vector<V> towards_;
};

}  // namespace

std::vector<double> start_posteriors(const Design& design, const double* variances, Index priors) {
  const Layout layout(design);
  std::vector<double> table(layout.end * priors);
  for (int j = 0; j < design.dimension(); ++j) {
    std::copy_n(variances + j * priors, priors,
                &table[(layout.covariance + packed(j, j)) * priors]);
  }
  return table;
}

double predict(const Design& design, Index t, const Posteriors& posteriors) {
  const double top = *std::max_element(posteriors.table, posteriors.table + posteriors.priors);
  V total{}, one{};
  for (Index prior = 0; prior < posteriors.priors; prior += lanes<V>) {
    Lanes posterior(design, posteriors, prior);
    const V odds = posterior.log_odds(t), weight = exp(posterior.get(Layout::log_weight) - top);
    posterior.set(Layout::log_odds, odds);
    total += weight;
    one += weight * expit(odds);
  }
  return sum(one) / sum(total);
}

void observe(const Design& design, const double* labels, Index t, Index refits,
             const Posteriors& posteriors) {
  for (Index prior = 0; prior < posteriors.priors; prior += lanes<V>) {
    Lanes posterior(design, posteriors, prior);
    const V loss = softplus((1 - 2 * labels[t]) * posterior.get(Layout::log_odds));
    posterior.set(Layout::log_weight, posterior.get(Layout::log_weight) - loss);
    posterior.refit(t, labels[t]);
    Index site = Index(posterior.get(Layout::next_site)[0]);
    for (Index k = 0; k < refits; ++k, site = site == t ? 0 : site + 1) {
      posterior.refit(site, labels[site]);
    }
    posterior.set(Layout::next_site, broadcast<V>(double(site)));
  }
}

std::vector<double> play_sequences(const Design& design, const double* sequences, Index count,
                                   Index refits, const Posteriors& start, int threads) {
  std::vector<double> log_weights(count * start.priors);
  parallel_for(count, threads, [&](Index i) {
    std::vector<double> table(start.table, start.table + Layout(design).end * start.priors);
    const Posteriors posteriors{table.data(), start.priors};
    for (Index t = 0; t < design.size; ++t) {
      throw_if_stopped();
      predict(design, t, posteriors);
      observe(design, sequences + i * design.size, t, refits, posteriors);
    }
    std::copy_n(table.data(), start.priors, &log_weights[i * start.priors]);
  });
  return log_weights;
}

}  // namespace shtarkov

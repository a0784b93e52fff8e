#include "methods/choice/posterior.hpp"

#include "loss/lane_model.hpp"
#include "loss/site.hpp"
#include "methods/choice/predictive.hpp"
#include "methods/predict/logistic_normal.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr int width = lanes<V>;

constexpr int most_sweeps = 200;
// Sweeps stop when they would move the mean by less than this many standard deviations, and the
// root of the determinant by less than this share.
constexpr double settled = 0.01;
constexpr double least_share = 0.1;
constexpr Index chunk_packs = 1024;

// All sites are updated at once in each sweep, a row in each lane.
class Propagation {
 public:
  Propagation(const Rows<double>& rows, const double* labels, const double* metric, int threads)
      : d_(rows.columns),
        packs_((rows.size + width - 1) / width),
        threads_(threads),
        metric_(metric),
        x_(packs_ * d_),
        signs_(packs_, broadcast<V>(1)),
        counts_(packs_),
        sites_(packs_),
        left_out_(packs_),
        sums_((packs_ + chunk_packs - 1) / chunk_packs),
        largest_variances_(sums_.size()),
        factor_(d_),
        mean_(d_),
        root_(packed(d_)) {
    for (Index t = 0; t < rows.size; ++t) {
      for (int j = 0; j < d_; ++j) x_[t / width * d_ + j][t % width] = rows.row(t)[j];
      signs_[t / width][t % width] = 2 * labels[t] - 1;
      counts_[t / width][t % width] = rows.count(t);
    }
  }

  void start_at(const double* w) {
    mean_.assign(w, w + d_);
    sweep([&](Index i, V z, V) {
      const RowTerms<V> terms(z, (signs_[i] + 1) / 2);
      return Site<V>{terms.curvature, terms.curvature * z - terms.slope};
    });
  }

  // Moves each site a share of the way to its match. Returns how far a whole step would have gone.
  double step(double share) {
    return sweep([&](Index i, V mean, V variance) {
             const Site<V> site = sites_[i];
             const V removed = min(counts_[i], broadcast<V>(1));  // one copy, or all of a fraction
             const Site<V> own{removed * site.precision, removed * site.shift};
             const Site<V> next = own.matched<LogisticNormal<V>>(signs_[i], mean, variance);
             const V widening = 1 / max(1 - own.precision * variance, broadcast<V>(1e-9));
             left_out_[i] = signs_[i] * averaged_log_odds((mean - variance * own.shift) * widening,
                                                          variance * widening);
             return Site<V>{site.precision + share * (next.precision - site.precision),
                            site.shift + share * (next.shift - site.shift)};
           }) /
           share;
  }

  NormalPosterior result(Index size, bool converged) const {
    const double largest_variance = std::ranges::max(largest_variances_);
    NormalPosterior posterior{mean_, std::vector<double>(d_ * d_), std::vector<double>(size),
                              largest_variance, converged};
    for (int j = 0; j < d_; ++j) std::copy_n(&root_[packed(j)], j + 1, &posterior.root[j * d_]);
    std::memcpy(posterior.left_out.data(), left_out_.data(), size * sizeof(double));
    return posterior;
  }

 private:
  // Sets each site to site_of(pack, mean, variance), and the posterior to their product.
  double sweep(auto site_of) {
    parallel_ranges(packs_, chunk_packs, threads_, [&](Index begin, Index end) {
      std::vector<V> sums(packed(d_) + d_);  // the precision, then the shift
      V largest{};
      for (Index i = begin; i < end; ++i) {
        const V* x = &x_[i * d_];
        V mean{}, variance{};
        for (int j = 0; j < d_; ++j) {
          V whitened{};
          for (int k = 0; k <= j; ++k) whitened += root_[packed(j, k)] * x[k];
          variance += whitened * whitened;
          mean += mean_[j] * x[j];
        }
        largest = max(variance, largest);
        const Site<V> site = sites_[i] = site_of(i, mean, variance);
        for (int j = 0; j < d_; ++j) {
          const V weighted = counts_[i] * site.precision * x[j];
          for (int k = 0; k <= j; ++k) sums[packed(j, k)] += weighted * x[k];
          sums[packed(d_) + j] += counts_[i] * site.shift * x[j];
        }
      }
      largest_variances_[begin / chunk_packs] = max_lane(largest);
      std::vector<double>& totals = sums_[begin / chunk_packs];
      totals.resize(sums.size());
      for (std::size_t k = 0; k < sums.size(); ++k) totals[k] = sum(sums[k]);
    });
    return combine();
  }

  double combine() {
    std::vector<double> totals(packed(d_) + d_);
    for (const auto& sums : sums_)
      std::ranges::transform(totals, sums, totals.begin(), std::plus());
    for (int j = 0; j < d_; ++j) totals[packed(j, j)] += metric_[j];
    std::copy_n(totals.begin(), packed(d_), factor_.entries.begin());
    factor_.decompose();
    double* mean = &totals[packed(d_)];
    factor_.solve(mean);

    double distance = 0, growth = 1;
    for (int j = 0; j < d_; ++j) {
      for (int k = 0; k <= j; ++k) {
        distance +=
            (j == k ? 1 : 2) * totals[packed(j, k)] * (mean[j] - mean_[j]) * (mean[k] - mean_[k]);
      }
      growth *= root_[packed(j, j)] / std::sqrt(factor_.entries[packed(j, j)]);
    }
    mean_.assign(mean, mean + d_);
    factor_.inverse_root(root_.data());
    return std::sqrt(std::abs(distance)) + std::abs(std::log(growth));
  }

  int d_;
  Index packs_;
  int threads_;
  const double* metric_;
  std::vector<V> x_, signs_, counts_;
  std::vector<Site<V>> sites_;  // of one copy of each row
  std::vector<V> left_out_;
  std::vector<std::vector<double>> sums_;
  std::vector<double> largest_variances_;  // in each chunk
  Factor<double> factor_;
  std::vector<double> mean_, root_;
};

}  // namespace

NormalPosterior propagate_posterior(const Rows<double>& rows, const double* labels,
                                    const double* metric, const double* start, int threads) {
  Propagation propagation(rows, labels, metric, threads);
  propagation.start_at(start);
  // Rows that are alike overshoot together, so a sweep that gets no closer damps those after it.
  double share = 1, last = INFINITY;
  for (int sweep = 0; sweep < most_sweeps && last > settled; ++sweep) {
    const double distance = propagation.step(share);
    if (distance > (1 - share / 3) * last) share = std::max(0.7 * share, least_share);
    last = distance;
  }
  return propagation.result(rows.size, last <= settled);
}

std::vector<double> losses_at(const Rows<double>& rows, const double* labels, const double* weights,
                              Index count) {
  LaneModel<V> model(rows);
  for (Index t = 0; t < rows.size; ++t) model.labels[t] = broadcast<V>(labels[t] * rows.count(t));
  std::vector<double> losses(count);
  std::vector<V> w(rows.columns), gradient(rows.columns);
  for (Index first = 0; first < count; first += width) {
    for (int j = 0; j < rows.columns; ++j) w[j] = load<V>(weights + j * count + first);
    store(&losses[first], model.evaluate(w.data(), gradient.data(), nullptr));
  }
  return losses;
}

}  // namespace shtarkov

// The evidence m(y), by importance sampling from the Gaussian posterior K, one labeling in each
// lane.
//
// One of the points is the w that drew the labels, and so comes from the true posterior. That makes
// the reciprocal of the estimate unbiased for 1 / m(y), however poor K is.
#pragma once

#include "methods/sample/posterior.hpp"
#include "methods/sample/prior.hpp"

namespace shtarkov {

template <class V>
class Evidence {
  using S = ScalarOf<V>;

 public:
  Evidence(const Rows<S>& rows, const Prior& prior, int points)
      : rows_(&rows),
        prior_(prior),
        d_(rows.columns),
        points_(Index(points) * d_),
        terms_(points) {}

  // The log of the estimate, over the integral of the prior's Gaussian factor.
  V estimate(Posterior<V>& posterior, const V* labels, const V* source, Random<V>& random) {
    const int count = int(terms_.size());
    for (int i = 0; i < count; ++i) {
      V* w = &points_[i * d_];
      V square{};
      if (i == 0) {
        std::copy_n(source, d_, w);
        square = posterior.distance(w);
      } else {
        for (int j = 0; j < d_; ++j) w[j] = random.normal();
        square = std::inner_product(w, w + d_, w, V{});
        posterior.colour(w);
      }
      for (int j = 0; j < d_; ++j) square -= S(prior_.precision[j]) * w[j] * w[j];
      terms_[i] = Terms{square / 2 + log_fence(prior_, w, d_), broadcast<V>(1), V{}, V{}};
    }
    for_each_block<V>(*rows_, [&](Index first, int size) {
      S tilts[LaneModel<V>::block];
      for (int t = 0; t < size; ++t) tilts[t] = S(prior_.log_influence[first + t]);
      for (int i = 0; i < count; i += point_group) add_block(first, size, labels, tilts, i);
    });
    V largest = broadcast<V>(std::numeric_limits<S>::lowest()), total{};
    for (Terms& point : terms_)
      largest = max(point.share += S(prior_.power) * log(point.crowd), largest);
    for (Terms& point : terms_) total += point.share = exp(point.share - largest);
    for (Terms& point : terms_) point.share /= total;
    return largest + log(total / S(count)) + posterior.log_volume();
  }

  // Sets w to one of the points, picked by its share: a Gibbs step for w given y.
  void pick(V level, V* w) const {
    for (std::size_t i = 0; i < terms_.size(); level -= terms_[i++].share) {
      for (int j = 0; j < d_; ++j) w[j] = select(level > 0, points_[i * d_ + j], w[j]);
    }
  }

  // Takes over the points of `other` in the lanes of `mask`.
  void adopt(const Evidence& other, MaskOf<V> mask) {
    for (std::size_t k = 0; k < points_.size(); ++k)
      points_[k] = select(mask, other.points_[k], points_[k]);
    for (std::size_t i = 0; i < terms_.size(); ++i)
      terms_[i].share = select(mask, other.terms_[i].share, terms_[i].share);
  }

  // Fills the columns from record::overlap on. A derivative of log m is a posterior mean.
  void describe(V* columns) const {
    std::fill(columns + record::overlap, columns + record::by_precision + d_, V{});
    const V* w = points_.data();
    for (const Terms& point : terms_) {
      const V weight = point.share * S(prior_.power) / point.crowd;
      columns[record::overlap] += point.share * point.share;
      columns[record::by_power] += point.share * log(point.crowd);
      columns[record::by_width] += weight * point.spread;
      columns[record::by_influence] += weight * point.tilt;
      for (int j = 0; j < d_; ++j, ++w) {
        columns[record::by_precision + j] -= point.share * S(prior_.precision[j] / 2) * *w * *w;
      }
    }
    columns[record::overlap] = 1 / (columns[record::overlap] * S(terms_.size()));
  }

 private:
  struct Terms {
    V share;  // log P g / K while it is summed; then the point's part of the estimate
    V crowd;
    V spread, tilt;  // derivatives of the crowd
  };

  // One block of rows, for one group of points.
  SHTARKOV_INLINE void add_block(Index first, int size, const V* labels, const S* tilts,
                                 int group) {
    V margins[point_group][LaneModel<V>::block];
    for (int t = 0; t < size; t += tile_rows) {
      const Products<V, point_group, tile_rows> tile(*rows_, first + t, &points_[group * d_], d_);
      for (int a = 0; a < point_group; ++a) std::copy_n(tile.z[a], tile_rows, &margins[a][t]);
    }
    const S rate = S(0.5 / prior_.width);
    const V cutoff = broadcast<V>(30);
    for (int a = 0; a < point_group; ++a) {
      V linear{}, product = broadcast<V>(1), crowd{}, spread{}, tilt{};
      for (int t = 0; t < size; ++t) {
        const V z = margins[a][t];
        linear += max(z, V{}) - labels[first + t] * z;
        product += product * exp_in_range(-min(abs(z), cutoff));
        const V exponent = min(rate * z * z, cutoff);
        const V term = S(prior_.influence[first + t]) * exp_in_range(-exponent);
        crowd += term;
        spread += term * exponent;
        tilt += term * tilts[t];
      }
      Terms& point = terms_[group + a];
      point.share -= linear + log(product);
      point.crowd += crowd;
      point.spread += spread;
      point.tilt += tilt;
    }
  }

  const Rows<S>* rows_;
  Prior prior_;
  int d_;
  std::vector<V> points_;
  std::vector<Terms> terms_;
};

}  // namespace shtarkov

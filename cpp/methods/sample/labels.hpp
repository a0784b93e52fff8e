// A labeling, as the number of ones among the copies of each row, and its loss.
#pragma once

#include "methods/sample/proposal.hpp"

namespace shtarkov::sampling {

// Up to this many copies of a row are drawn one by one, and more by `binomial`.
inline constexpr double most_single_copies = 48;
double binomial(double count, double p, double uniform);

struct Labels {
  explicit Labels(const Columns& columns) : counts(columns.counts), ones(columns.size) {}

  Vector counts, ones;

  // Has a row copies of both labels?
  MaskOf<V> is_mixed(std::size_t k) const { return (ones[k] > 0) & (ones[k] < counts[k]); }

  // The loss of pack k at the predictors z, given tail = exp(-|z|).
  SHTARKOV_INLINE V loss(std::size_t k, V z, V tail) const {
    return counts[k] * log1p(tail) + select(z > 0, counts[k] - ones[k], -ones[k]) * z;
  }
  double loss(const Vector& z) const {
    V losses{};
    for (std::size_t k = 0; k < z.size(); ++k) losses += loss(k, z[k], exp(-abs(z[k])));
    return quick_sum(losses);
  }

  // The loss if each row had its own weight.
  double saturated_loss() const;

  void draw(const Vector& probabilities, Streams& random);
  // Draws given that there are `positives` ones. Returns an unbiased estimate of the probability
  // of that, whose rough size is `expected`. If it returns zero, the labels are arbitrary.
  double draw_with_total(const Vector& probabilities, double positives, double expected,
                         Streams& random);

 private:
  double draw_packs(const Vector& probabilities, std::size_t first, std::size_t step,
                    Streams& random);
};

}  // namespace shtarkov::sampling

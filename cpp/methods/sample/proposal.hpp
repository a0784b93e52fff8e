// One component of the prior from which the sampler draws weights:
//
//   g(w) = Normal(w; centre, Lambda^-1) det(I + D^-1 H(w)),  H(w) = sum_t n_t bump(x_t.w) x_t x_t',
//
// where bump is a Gaussian curve in place of the logistic curvature p (1 - p). With D near the
// typical H, the determinant is close to Jeffreys' factor sqrt(det H), by the inequality of the
// arithmetic and geometric means. Expanded by Cauchy and Binet's formula it is a sum over sets of
// rows, and each term is a Gaussian that has observed those rows to lie near the boundary.
#pragma once

#include "methods/sample/columns.hpp"
#include "simd/random.hpp"

namespace shtarkov::sampling {

// bump(z) = exp(-z^2 / (2 bump_variance)) / 4. This value gives it the area of p (1 - p).
inline constexpr double bump_variance = 8 / std::numbers::pi;

struct ComponentOptions {
  const double* held_rows;  // whose predictors `scale` is about; as many as the design has
  const double* penalty;    // diagonal; D is twice this, plus `base_share` of the mean of H
  const double* precision;  // diagonal; Lambda is this, plus what holds the predictors to `scale`
  double scale;             // the power mean, of order `order`, of the predictors' deviations
  double order;
  double base_share;
  double positives;  // the number of ones to aim at; negative for a prior centred on zero
};

// A component as plain numbers, for Python to keep.
std::vector<double> build_component(const Rows<double>& rows, const ComponentOptions& options);
Index component_size(Index size, int dimension);

struct Gaussian {
  Precision precision;
  Vector centre;
};

class Component {
 public:
  Component(const Columns& columns, const double* stored);

  // The logs of g's two factors; `curvature` holds H(w). Their product is normalized roughly, and
  // the draws' weights make up for that. `work` and `root` are scratch.
  double log_normal(const Vector& w, Vector& work) const;
  double log_determinant(const Gram& curvature, Root& root) const;

  // The Gaussian with about the mean and covariance of g.
  Gaussian summary;

 private:
  friend class ComponentSampler;

  Root prior_root_;
  Vector centre_;
  Precision base_;  // D
  // The determinantal process that proposes sets of rows has the kernel A^1/2 X D^-1 X' A^1/2,
  // for the diagonal A of `odds_`. Its eigenvectors are A^1/2 X times `directions_`.
  Matrix directions_;
  const double* inclusions_;  // of each eigenvector: eigenvalue / (1 + eigenvalue)
  const double* odds_;
  const double* running_leverage_;  // the running sum, over rows, of the eigenvectors' squares
  double log_set_constant_, log_normal_constant_, log_determinant_constant_;
};

// Sets curvature to H(w), given z = X w.
void compute_bumps(const Vector& z, Gram& curvature);

// The random numbers of one draw. The packs and the single numbers have streams of their own.
struct Streams {
  Streams(std::uint64_t seed, std::uint64_t draw)
      : packs(seed, 16 * draw), single(seed, 16 * draw + 15) {}

  void fill_normal(Packs x, int count) {
    for (Index k = 0; k < std::ssize(x); ++k) {
      x[k] = k * width < count ? select(count_from(double(k * width)) < count, packs.normal(), V{})
                               : V{};
    }
  }

  Random<V> packs;
  Random<double> single;
};

// Keeps one of several weighted draws, in proportion to its weight.
struct Reservoir {
  double log_total = log_zero;

  bool keeps(double log_weight, Streams& random) {
    log_total = log_add(log_total, log_weight);
    return random.single.uniform() < std::exp(log_weight - log_total);
  }
};

class ComponentSampler {
 public:
  explicit ComponentSampler(const Columns& columns);

  // Picks the rows to lie near the boundary. Returns the log of a weight, with which the draws
  // that follow have the density g.
  double pick_rows(const Component& component, Streams& random);
  void draw(const Component& component, Streams& random, Vector& w);

 private:
  double observe(const Component& component);
  void restrict_directions(int count);

  const Columns& columns_;
  int d_, picked_ = 0;
  Vector row_, along_, work_;
  Matrix directions_;
  // In the standard coordinates of w, and of the noise of each observation, the observations are
  // linear equations. These are their orthonormalized left sides, and their right sides.
  Matrix equations_;
  std::vector<double> right_sides_;
  Vector standard_;
};

}  // namespace shtarkov::sampling

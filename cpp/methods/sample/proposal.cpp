#include "methods/sample/proposal.hpp"

#include <Eigen/Eigenvalues>

namespace shtarkov::sampling {
namespace {

// Beyond this exponent the bump is taken as zero; an observed row lands there once in 1e9 draws.
constexpr double bump_cutoff = 19;
// Rounds of the two fixed-point iterations. They need not converge: any g is unbiased.
constexpr int scale_rounds = 5, moment_rounds = 4;
// An eigenvector whose eigenvalue is below this is never picked, and need not be accurate.
constexpr double least_eigenvalue = 1e-10;
// Draws that normalize g.
constexpr int normalizing_draws = 24;

// Where each part of a stored component starts.
struct Layout {
  static constexpr Index log_normalizer = 0, log_kernel_determinant = 1, centre = 2;
  Index summary_centre, inclusions, prior_root, summary_root, base_root, directions, odds,
      running_leverage, end;

  Layout(Index size, Index d)
      : summary_centre(centre + d),
        inclusions(summary_centre + d),
        prior_root(inclusions + d),
        summary_root(prior_root + d * d),
        base_root(summary_root + d * d),
        directions(base_root + d * d),
        odds(directions + d * d),
        running_leverage(odds + size),
        end(running_leverage + size) {}
  explicit Layout(const Columns& columns) : Layout(columns.size, columns.dimension) {}
};

// Lambda: the given diagonal, plus sum_t f_t x_t x_t' with Lewis's weights f of the given order.
Root prior_root(const ComponentOptions& options, const Rows<double>& rows) {
  const Columns columns({options.held_rows, rows.size, rows.columns, rows.counts});
  Gram gram(columns);
  Vector variances(rows.size);
  const Precision diagonal(Root::of_diagonal(columns.dimension, options.precision));
  Root root = diagonal.root;
  if (std::isinf(options.scale)) return root;
  const double square = options.scale * options.scale;
  const double level = columns.dimension / (columns.rows.total_count() * square);
  // A full step overshoots above order 2.
  const double step = std::min(1.0, 2 / options.order);
  Vector log_factors(columns.size);
  for (int round = options.order == 2 ? scale_rounds : 0;; ++round) {
    for (std::size_t k = 0; k < variances.size(); ++k) {
      gram.weights[k] = level * columns.counts[k] * exp(log_factors[k]);
    }
    gram.compute();
    diagonal.add(gram, root);
    if (round == scale_rounds) return root;
    root.inverse_forms(columns, variances);
    for (std::size_t k = 0; k < variances.size(); ++k) {
      const V target = (options.order / 2 - 1) * log(variances[k] / square + 1e-30);
      log_factors[k] += step * (target - log_factors[k]);
    }
  }
}

// The mean of w, along the direction that raises all predictors alike, at which a Gaussian with
// these variances of the predictors expects `positives` ones, apart from its own variance in that
// direction. Leaves the predictors' means in z.
Vector aim_at(double positives, const Columns& columns, const Root& summary, Vector variances,
              Vector& z) {
  Vector centre(columns.dimension);
  columns.multiply_transposed(columns.counts, centre);
  columns.multiply(centre, z);
  // Without an intercept the columns may have no such direction.
  const bool has_constant = dot(centre, centre) > 0.5 * columns.rows.total_count();
  Vector common = centre;
  summary.solve_transposed(common);
  const double common_variance = dot(common, common) / std::pow(columns.rows.total_count(), 2);
  for (V& variance : variances) variance = max(variance - common_variance, V{});
  double widest = 0;
  for (const V& variance : variances) widest = std::max(widest, max_lane(variance));
  double high = has_constant ? std::asinh(20 * std::sqrt(1 + widest)) : 0, low = -high;
  for (int round = 0; round < 16; ++round) {
    const double middle = (low + high) / 2, shift = std::sinh(middle);
    V ones{};
    for (std::size_t k = 0; k < z.size(); ++k) {
      ones += columns.counts[k] * expit(shift * z[k] / sqrt(1 + variances[k] / bump_variance));
    }
    (quick_sum(ones) < positives ? low : high) = middle;
  }
  rescale(centre, std::sinh(low));
  rescale(z, std::sinh(low));
  return centre;
}

// The eigenvectors of the kernel, from the stored odds and root of D.
void decompose_kernel(const Rows<double>& rows, double* stored) {
  using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Index d = rows.columns;
  const Layout layout(rows.size, d);
  Eigen::MatrixXd whitening = Eigen::MatrixXd::Identity(d, d);
  const Eigen::Map<const Eigen::MatrixXd> lower(stored + layout.base_root, d, d);
  lower.triangularView<Eigen::Lower>().solveInPlace(whitening);
  // Calls use(first, the rows from there, times the roots of their odds and by `map`).
  const auto for_each_block = [&](const Eigen::MatrixXd& map, auto use) {
    for (Index first = 0; first < rows.size; first += 256) {
      throw_if_stopped();
      const Index count = std::min<Index>(256, rows.size - first);
      Eigen::MatrixXd block = map * Eigen::Map<const Eigen::MatrixXd>(rows.row(first), d, count);
      for (Index t = 0; t < count; ++t) block.col(t) *= std::sqrt(stored[layout.odds + first + t]);
      use(first, block);
    }
  };
  Eigen::MatrixXd kernel = Eigen::MatrixXd::Zero(d, d);
  for_each_block(whitening, [&](Index, const auto& block) { kernel += block * block.transpose(); });
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(kernel);
  Eigen::MatrixXd directions = solver.eigenvectors().transpose() * whitening;
  for (Index j = 0; j < d; ++j) {
    const double value = solver.eigenvalues()[j] > least_eigenvalue ? solver.eigenvalues()[j] : 0;
    directions.row(j) *= value > 0 ? 1 / std::sqrt(value) : 0;
    stored[layout.inclusions + j] = value / (1 + value);
    stored[Layout::log_kernel_determinant] += std::log1p(value);
  }
  Eigen::Map<RowMajor>(stored + layout.directions, d, d) = directions;
  double running = 0;
  for_each_block(directions, [&](Index first, const auto& block) {
    for (Index t = 0; t < block.cols(); ++t) {
      stored[layout.running_leverage + first + t] = running += block.col(t).squaredNorm();
    }
  });
}

void normalize(const Columns& columns, double* stored) {
  const Component component(columns, stored);
  ComponentSampler sampler(columns);
  Streams random(0, 0);
  double log_sum = log_zero;
  for (int draw = 0; draw < normalizing_draws; ++draw)
    log_sum = log_add(log_sum, sampler.pick_rows(component, random));
  stored[Layout::log_normalizer] = log_sum - std::log(normalizing_draws);
}

}  // namespace

Index component_size(Index size, int dimension) { return Layout(size, dimension).end; }

// A mean-field iteration. Under the summary, each row has a mean bump, and so a probability of
// being picked; and a pick takes that share of the variance of its predictor.
std::vector<double> build_component(const Rows<double>& rows, const ComponentOptions& options) {
  const Columns columns(rows);
  const int d = columns.dimension;
  const Layout layout(columns);
  Gram gram(columns);
  Vector variances(rows.size), means(rows.size), odds(rows.size), forms(rows.size), mean(d);
  const Precision prior(prior_root(options, rows));
  std::vector<double> doubled(options.penalty, options.penalty + d);
  for (double& entry : doubled) entry *= 2;
  const Precision penalty(Root::of_diagonal(d, doubled.data()));
  Root summary = prior.root, base(d);
  const auto add_odds = [&](double factor) {
    gram.weights = odds;
    rescale(gram.weights, factor);
    gram.compute();
    penalty.add(gram, base);
  };
  for (int round = 0;; ++round) {
    summary.inverse_forms(columns, variances);
    if (options.positives >= 0)
      mean = aim_at(options.positives, columns, summary, variances, means);
    for (std::size_t k = 0; k < odds.size(); ++k) {
      const V narrowing = bump_variance / (bump_variance + variances[k]);
      const V exponent = means[k] * means[k] * narrowing / (2 * bump_variance);
      odds[k] =
          columns.counts[k] / 4 * sqrt(narrowing) * exp(-min(exponent, broadcast<V>(bump_cutoff)));
    }
    if (round == moment_rounds) break;
    add_odds(1 + options.base_share);
    base.inverse_forms(columns, forms);
    for (std::size_t k = 0; k < odds.size(); ++k) {
      gram.weights[k] = odds[k] * forms[k] / (bump_variance + variances[k]);
    }
    gram.compute();
    prior.add(gram, summary);
  }
  add_odds(options.base_share);

  // Picks pull the mean towards the boundary, so the centre lies further out.
  Vector centre = mean, work(d);
  summary.multiply(centre, work);
  summary.multiply_transposed(work, centre);
  prior.root.solve_transposed(centre);
  prior.root.solve(centre);

  std::vector<double> stored(layout.end);
  std::copy_n(&centre.at(0), d, &stored[Layout::centre]);
  std::copy_n(&mean.at(0), d, &stored[layout.summary_centre]);
  std::copy_n(&odds.at(0), rows.size, &stored[layout.odds]);
  prior.root.write(&stored[layout.prior_root]);
  summary.write(&stored[layout.summary_root]);
  base.write(&stored[layout.base_root]);
  decompose_kernel(rows, stored.data());
  normalize(columns, stored.data());
  return stored;
}

Component::Component(const Columns& columns, const double* stored)
    : summary{Precision(Root::read(columns.dimension, stored + Layout(columns).summary_root)),
              Vector(columns.dimension, stored + Layout(columns).summary_centre)},
      prior_root_(Root::read(columns.dimension, stored + Layout(columns).prior_root)),
      centre_(columns.dimension, stored + Layout::centre),
      base_(Root::read(columns.dimension, stored + Layout(columns).base_root)),
      directions_(columns.dimension, columns.dimension),
      inclusions_(stored + Layout(columns).inclusions),
      odds_(stored + Layout(columns).odds),
      running_leverage_(stored + Layout(columns).running_leverage),
      log_set_constant_(stored[Layout::log_kernel_determinant] - stored[Layout::log_normalizer]),
      log_normal_constant_(prior_root_.log_determinant()),
      log_determinant_constant_(-2 * base_.root.log_determinant() -
                                stored[Layout::log_normalizer]) {
  const Index d = columns.dimension;
  for (Index j = 0; j < d; ++j) {
    std::copy_n(stored + Layout(columns).directions + j * d, d, numbers(directions_[j]));
  }
}

// Like every density of w in the sampler, this leaves out the factor (2 pi)^(-d/2).
double Component::log_normal(const Vector& w, Vector& work) const {
  return log_normal_constant_ - prior_root_.squared_distance(w, centre_, work) / 2;
}

double Component::log_determinant(const Gram& curvature, Root& root) const {
  base_.add(curvature, root);
  return log_determinant_constant_ + 2 * root.log_determinant();
}

void compute_bumps(const Vector& z, Gram& curvature) {
  for (std::size_t k = 0; k < z.size(); ++k) {
    const V exponent = z[k] * z[k] * (0.5 / bump_variance);
    curvature.weights[k] =
        select(exponent < bump_cutoff, curvature.columns.counts[k] / 4 * exp(-exponent), V{});
  }
  curvature.compute();
}

ComponentSampler::ComponentSampler(const Columns& columns)
    : columns_(columns),
      d_(columns.dimension),
      row_(d_),
      along_(d_),
      work_(d_),
      directions_(d_, d_),
      equations_(d_, packs_for(d_) * width + d_),
      right_sides_(d_),
      standard_(packs_for(d_) * width + d_) {}

// The spectral method of Hough, Krishnapur, Peres and Virag, with each row found by rejection from
// the leverages, so that the cost does not grow with the number of rows. A set B has the
// probability det(X_B D^-1 X_B') prod(odds) / det(I + kernel), and its term of g has the same
// determinant.
double ComponentSampler::pick_rows(const Component& component, Streams& random) {
  int count = 0;
  for (int j = 0; j < d_; ++j) {
    if (random.single.uniform() < component.inclusions_[j]) {
      std::ranges::copy(component.directions_[j], directions_[count++].begin());
    }
  }
  const double* running = component.running_leverage_;
  const Index last = columns_.size - 1;
  double log_weight = component.log_set_constant_;
  for (picked_ = 0; count > 0;) {
    const Index t =
        std::lower_bound(running, running + last, running[last] * random.single.uniform()) -
        running;
    columns_.copy_row(t, row_);
    double square = 0;
    for (int i = 0; i < count; ++i) {
      along_.at(i) = dot(directions_[i], row_);
      square += along_.at(i) * along_.at(i);
    }
    const double leverage = running[t] - (t > 0 ? running[t - 1] : 0);
    if (!(leverage * random.single.uniform() < component.odds_[t] * square)) {
      throw_if_stopped();
      continue;
    }
    restrict_directions(count--);
    log_weight += std::log(columns_.counts.at(t) / (4 * component.odds_[t])) + observe(component);
  }
  return log_weight;
}

// A Householder reflection leaves count - 1 directions that are orthogonal to the picked row.
void ComponentSampler::restrict_directions(int count) {
  double* along = &along_.at(0);
  const double length = std::sqrt(std::inner_product(along, along + count, along, 0.0));
  along[count - 1] += std::copysign(length, along[count - 1]);
  work_.zero();
  for (int i = 0; i < count; ++i) add_multiple(work_, along[i], directions_[i]);
  rescale(work_, -1 / (length * std::abs(along[count - 1])));
  for (int i = 0; i < count - 1; ++i) add_multiple(directions_[i], along[i], work_);
}

// Adds the equation row.w + sqrt(bump_variance) noise = 0. Returns the log of the mean of
// 4 bump(row.w), given the equations before it.
double ComponentSampler::observe(const Component& component) {
  const Packs equation = equations_[picked_];
  const double deviation = std::sqrt(bump_variance);
  double right_side = -dot(row_, component.centre_);
  component.prior_root_.solve_transposed(row_);
  std::ranges::fill(equation, V{});
  std::ranges::copy(row_, equation.begin());
  numbers(equation)[std::ssize(row_) * width + picked_] = deviation;
  const double length =
      orthogonalize(equation.first(row_.size() + picked_ / width + 1), equations_, picked_,
                    [&](int i, double along) { right_side -= along * right_sides_[i]; });
  rescale(equation, 1 / length);
  right_side = right_sides_[picked_++] = right_side / length;
  return std::log(deviation / length) - right_side * right_side / 2;
}

void ComponentSampler::draw(const Component& component, Streams& random, Vector& w) {
  random.fill_normal(Packs(standard_).first(w.size()), d_);
  random.fill_normal(Packs(standard_).subspan(w.size()), picked_);
  for (int i = 0; i < picked_; ++i) {
    add_multiple(standard_, right_sides_[i] - dot(standard_, equations_[i]), equations_[i]);
  }
  std::copy_n(standard_.begin(), w.size(), w.begin());
  component.prior_root_.solve(w);
  add_multiple(w, 1, component.centre_);
}

}  // namespace shtarkov::sampling

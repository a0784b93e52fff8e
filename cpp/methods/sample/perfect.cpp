#include "methods/sample/perfect.hpp"

#include "methods/sample/echelon.hpp"
#include "methods/sample/proposal.hpp"

namespace shtarkov::sampling {
namespace {

// Lewis's weights of this order. Order 0 would equalize the leverages, but where a few rows alone
// have some column, it shrinks their other entries without end.
constexpr double balance_order = 0.5;
constexpr int balance_rounds = 12;
// A squared distance from a span within this factor of its error is too close to call.
constexpr double unclear_factor = 100;
// The error of every row, once a pick lies so near the span that its direction is only rounding.
constexpr double lost_error = 1e50;
// However dense its surroundings, a row counts for this share of a rank spread over all the rows.
constexpr double least_level = 0.2;
// A mixed row must enter the span alone. One that seems not to keeps this share of its chance.
constexpr double doubtful_share = 0.1;
// The allowance for dependent rows of rank k is scale * rate^k. It is empirical, and counts only
// where draws of those labelings are too uneven to bound their sum.
constexpr double overlap_scale = 2, overlap_rate = 0.7, overlap_rate_of_copies = 0.7;

// The classes of rows that would enter the span together, found by hashing their directions.
// A mistake costs only variance.
class ParallelClasses {
 public:
  struct Class {
    std::uint64_t key;
    std::uint32_t round;
    float size, leverage, score;
  };

  explicit ParallelClasses(Index rows) : table_(std::bit_ceil(std::size_t(3 * rows))) {}

  void clear() { ++round_; }

  Class* add(double slope, double leverage) {
    const auto key = std::bit_cast<std::uint64_t>(slope) >> rounded_bits;
    for (std::size_t slot = key * 0x9e3779b97f4a7c15 >> 32;; ++slot) {
      Class& found = table_[slot & (table_.size() - 1)];
      if (found.round != round_) found = {key, round_, 0, 0, -1};
      if (found.key != key) continue;
      found.size += 1;
      found.leverage += float(leverage);
      return &found;
    }
  }

 private:
  static constexpr int rounded_bits = 14;  // of a slope; what is left is good to 4e-12

  std::vector<Class> table_;
  std::uint32_t round_ = 0;
};

// Splits balanced rows from their errors.
struct Balanced {
  explicit Balanced(const Rows<double>& rows)
      : entries(without_last_column(rows)),
        columns({entries.data(), rows.size, rows.columns - 1}),
        leverages(rows.size),
        squared_errors(rows.size) {
    for (Index t = 0; t < rows.size; ++t) {
      const double *row = rows.row(t), *error = row + columns.dimension;
      leverages.at(t) = std::inner_product(row, error, row, 0.0);
      squared_errors.at(t) = *error * *error;
    }
  }

  static std::vector<double> without_last_column(const Rows<double>& rows) {
    std::vector<double> kept;
    for (Index t = 0; t < rows.size; ++t) kept.insert(kept.end(), rows.row(t), rows.row(t + 1) - 1);
    return kept;
  }

  std::vector<double> entries;
  Columns columns;
  Vector leverages, squared_errors;
};

// Sequential importance sampling of the sequences. The mixed rows come first, and the others are
// then counted modulo their span.
class SequenceSampler {
 public:
  struct Draw {
    double log_weight = log_zero;
    double log_allowed = log_zero;  // with the allowance for other labelings
    bool unclear = false;
    int mixed = 0;
  };

  SequenceSampler(const Counting& counting, const Balanced& rows)
      : counting_(counting),
        rows_(rows),
        size_(rows.columns.size),
        d_(rows.columns.dimension),
        basis_(d_, d_),
        parts_(d_, d_),
        probes_(2, d_),
        heights_{Vector(size_), Vector(size_)},
        along_(size_),
        scores_(size_),
        slopes_(size_),
        classes_(size_),
        class_of_(size_),
        echelon_(counting.rows.own, counting.rows.has_intercept()) {}

  Draw draw(std::uint64_t index) {
    Streams random(counting_.seed, index);
    begin(random);
    Draw draw;
    double level = random.single.uniform();
    while (draw.mixed < d_ && (level -= counting_.mixed_law[draw.mixed]) > 0) ++draw.mixed;
    if (counting_.mixed_law[draw.mixed] == 0) return draw;
    double log_term = -std::log(counting_.mixed_law[draw.mixed]), spanned = 0;
    log_allowance_ = 0;
    picks_left_ = d_ - draw.mixed;
    for (int picked = 0;; ++picked) {
      const bool is_mixed = picked < draw.mixed;
      if (!is_mixed) {
        draw.log_weight = log_add(draw.log_weight, log_term);
        draw.log_allowed = log_add(draw.log_allowed, log_term + log_allowance_);
      }
      if (picked == d_) return draw;
      find_classes(picked);
      const double sum = is_mixed           ? score_mixed_rows()
                         : picked + 1 == d_ ? score_evenly()
                                            : score_rows(spanned - draw.mixed);
      if (!(sum > 0)) return draw;
      const Index t = pick(sum * random.single.uniform());
      log_term += std::log(sum / scores_.at(t));
      spanned += enter_span(t, picked, draw.unclear);
      if (is_mixed && spanned > picked + 1) return draw;
      log_term +=
          std::log(is_mixed ? counting_.mixed_sums[t] / spanned : 1 / (spanned - draw.mixed));
    }
  }

 private:
  // A row's parts along two random vectors, once the span is taken out, stand for all that is left
  // of it. Unlike its squared length they keep their accuracy near zero.
  void begin(Streams& random) {
    for (int i = 0; i < 2; ++i) {
      random.fill_normal(probes_[i], d_);
      rows_.columns.multiply(probes_[i], heights_[i]);
    }
    leverages_ = rows_.leverages;
    squared_errors_ = rows_.squared_errors;
    outside_ = rows_.columns.counts;
  }

  // Starts each score as the row's share of the rank that is left. That is its leverage, which is
  // large if few rows reach its direction. But a row near the span counts as much as any other.
  void find_classes(int picked) {
    const double left = double(d_ - picked) / d_;
    for (std::size_t k = 0; k < scores_.size(); ++k) {
      const V level = left * min(rows_.leverages[k], broadcast<V>(double(d_) / size_));
      scores_[k] =
          outside_[k] * max(leverages_[k], max(level, broadcast<V>(least_level * left / size_)));
      if (counting_.is_even) scores_[k] = outside_[k] * (left * d_ / double(size_));
      slopes_[k] = heights_[0][k] / heights_[1][k];
    }
    classes_.clear();
    for (Index t = 0; t < size_; ++t) {
      class_of_[t] = outside_.at(t) > 0 ? classes_.add(slopes_.at(t), scores_.at(t)) : nullptr;
    }
  }

  double score_mixed_rows() {
    double leverage = 0, mixed = 0, sum = 0;
    for (Index t = 0; t < size_; ++t) {
      leverage += scores_.at(t);
      mixed += scores_.at(t) * counting_.mixed_sums[t];
    }
    for (Index t = 0; t < size_; ++t) {
      if (!class_of_[t]) continue;
      const double own = scores_.at(t) * counting_.mixed_sums[t];
      sum += scores_.at(t) =
          own / (1 + mixed / leverage + own) * (class_of_[t]->size > 1 ? doubtful_share : 1);
    }
    return sum;
  }

  // Every row enters with the last pick, so all picks give the same term.
  double score_evenly() {
    scores_ = outside_;
    return dot(outside_, outside_);
  }

  // The factors 1 / n_i are the chance that each pick is the last of its span to arrive, if the
  // rows arrive at uniform times. A score approximates the chance that a row is the next pick when
  // a share `time` is left. A direction that few rows reach may never be picked, and a class of
  // many rows can be picked only when next to no time is left.
  double score_rows(double spanned) {
    const double time = (picks_left_ + 0.1) / (picks_left_ + 0.1 + spanned);
    double singles = 0;
    for (Index t = 0; t < size_; ++t) {
      if (!class_of_[t]) continue;
      const double share = class_of_[t]->leverage;
      if (class_of_[t]->size * time < 2) singles += scores_.at(t) * time / (time + share);
    }
    const double later = std::max(singles - 1, 0.0) + 1;
    double sum = 0;
    for (Index t = 0; t < size_; ++t) {
      ParallelClasses::Class* own = class_of_[t];
      if (!own) continue;
      if (own->score < 0) {
        const double others = (own->size - 1) * time;
        const double early =
            others > 0 ? std::pow(1 + others / later, -later) + 1e-9 / own->size : 1;
        own->score =
            float(early * own->leverage * time / (own->size * time / (1 + others) + own->leverage));
      }
      sum += scores_.at(t) = own->score;
    }
    picks_left_ = later - 1;
    return sum;
  }

  Index pick(double level) const {
    Index chosen = 0;
    for (Index t = 0; t < size_ && level > 0; ++t) {
      if (scores_.at(t) > 0) level -= scores_.at(chosen = t);
    }
    return chosen;
  }

  // Adds row t to the basis, and returns the number of rows that enter the span.
  double enter_span(Index t, int picked, bool& unclear) {
    const Packs unit = basis_[picked];
    rows_.columns.copy_row(t, unit);
    std::ranges::fill(parts_[picked], V{});
    const double length = orthogonalize(
        unit, basis_, picked, [&](int i, double along) { parts_.at(picked, i) += along; });
    parts_.at(picked, picked) = length;
    echelon_.pick(picked, t);
    const bool is_lost = !(length * length > squared_errors_.at(t));
    if (is_lost) std::ranges::fill(squared_errors_, broadcast<V>(lost_error));
    rescale(unit, is_lost ? 0 : 1 / length);
    rows_.columns.multiply(unit, along_);
    const double first = dot(unit, probes_[0]), second = dot(unit, probes_[1]);
    const double turn = is_lost ? 0 : squared_errors_.at(t) / (length * length);
    outside_.at(t) = 0;
    V entered{};
    for (std::size_t k = 0; k < along_.size(); ++k) {
      const V z = along_[k];
      const V a = heights_[0][k] -= first * z, b = heights_[1][k] -= second * z;
      const V error = squared_errors_[k] += turn * z * z;
      const V distance = picked + 1 == d_ ? V{} : a * a + b * b;
      leverages_[k] -= z * z;
      V entering = select(distance <= error, outside_[k], V{});
      const V least_doubted = counting_.rows.resolves_ties ? error : broadcast<V>(-1);
      const auto doubted =
          (distance > least_doubted) & (distance < unclear_factor * error) & (outside_[k] > 0);
      for (int lane = 0; picked + 1 < d_ && any(doubted) && lane < width; ++lane) {
        if (!doubted[lane]) continue;
        if (echelon_.is_outside(Index(k) * width + lane)) {
          entering[lane] = 0;
        } else {
          unclear |= entering[lane] == 0;
        }
      }
      entered += entering;
      outside_[k] -= entering;
      along_[k] = entering;
    }
    if (quick_sum(entered) > 0) allow_for_overlap(t, picked + 1);
    return 1 + quick_sum(entered);
  }

  // Rows that depend on one another also have labelings that overlap. Their sum, over that of the
  // perfect ones, falls geometrically with the rank involved: the number of picks that it takes to
  // make the rows that have just entered with row t, which `along_` marks.
  void allow_for_overlap(Index t, int picks) {
    double mixed = counting_.mixed_sums[t], rows = 1;
    for (Index i = 0; i < size_; ++i) {
      if (along_.at(i) == 0) continue;
      mixed += counting_.mixed_sums[i];
      along_.at(i) = 1 + 1 / ++rows;  // unequal, so that the rows do not cancel
    }
    Vector combination(d_), multiples(d_);
    rows_.columns.multiply_transposed(along_, combination);
    for (int i = 0; i < picks; ++i) multiples.at(i) = dot(basis_[i], combination);
    const double least = 1e-8 * std::sqrt(dot(combination, combination));
    int rank = 0;
    for (int i = picks - 1; i >= 0; --i) {
      if (std::abs(multiples.at(i)) <= least) continue;
      ++rank;
      add_multiple(multiples, -multiples.at(i) / parts_.at(i, i), parts_[i]);
    }
    const double rate = overlap_rate + overlap_rate_of_copies * mixed / (mixed + rows);
    log_allowance_ += std::log1p(overlap_scale * std::pow(rate, rank));
  }

  const Counting& counting_;
  const Balanced& rows_;
  Index size_;
  int d_;
  double picks_left_ = 0, log_allowance_ = 0;
  Matrix basis_, parts_;  // the picks are parts_ times basis_
  Matrix probes_;
  Vector heights_[2], along_, scores_, slopes_, leverages_, squared_errors_;
  Vector outside_;  // 1 for a row outside the span
  ParallelClasses classes_;
  std::vector<ParallelClasses::Class*> class_of_;
  Echelon echelon_;
};

// Deletion and contraction. Row t adds the regions that the earlier rows cut its own hyperplane
// into, unless one of them is parallel to it. Each row is followed by its error.
struct RegionCounter {
  const int d;
  const bool resolves_ties;
  Echelon echelon;

  double count(const double* rows, Index size, double* free_memory, int picked) {
    if (picked == d - 1 || size == 0) return size > 0 ? 2 : 1;
    double regions = 1;
    for (Index t = 0; t < size; ++t) {
      const double* pivot = rows + t * (d + 1);
      const double square = std::inner_product(pivot, pivot + d, pivot, 0.0);
      const bool is_lost = !(square > pivot[d] * pivot[d]);
      if (!resolves_ties) echelon.pick(picked, t);
      bool is_new = true;
      for (Index i = 0; i < t && is_new; ++i) {
        const double* row = rows + i * (d + 1);
        double* left = free_memory + i * (d + 1);
        const double along = is_lost ? 0 : std::inner_product(row, row + d, pivot, 0.0) / square;
        for (int j = 0; j < d; ++j) left[j] = row[j] - along * pivot[j];
        left[d] =
            is_lost ? lost_error : std::sqrt(row[d] * row[d] + along * along * pivot[d] * pivot[d]);
        is_new = std::inner_product(left, left + d, left, 0.0) > left[d] * left[d] ||
                 (!resolves_ties && echelon.is_outside(i));
      }
      if (t > 8) throw_if_stopped();
      if (is_new) regions += count(free_memory, t, free_memory + t * (d + 1), picked + 1);
    }
    return regions;
  }
};

}  // namespace

std::vector<double> balance_rows(const Rows<double>& rows) {
  const Columns columns(rows);
  const int d = rows.columns;
  const Precision nothing{Root(d)};
  Gram gram(columns);
  Root root(d);
  gram.weights = columns.counts;
  Vector forms(rows.size);
  for (int round = 0;; ++round) {
    gram.compute();
    nothing.add(gram, root);
    if (round == balance_rounds) break;
    root.inverse_forms(columns, forms);
    for (std::size_t k = 0; k < forms.size(); ++k) {
      gram.weights[k] = columns.counts[k] * exp((balance_order / 2 - 1) * log(forms[k] + 1e-200));
    }
  }
  // One explicit matrix maps every row, so that dependent rows stay dependent up to rounding.
  Matrix map(d, d);
  for (int j = 0; j < d; ++j) map.at(j, j) = 1, root.solve_transposed(map[j]);
  std::vector<double> balanced(rows.size * (d + 1));
  Vector row(d), sizes(d);
  for (Index t = 0; t < rows.size; ++t) {
    throw_if_stopped();
    row.zero(), sizes.zero();
    for (int j = 0; j < d; ++j) {
      for (Index k = j / width; k < map.packs(); ++k) {
        const V term = rows.row(t)[j] * map[j][k];
        row[k] += term, sizes[k] += abs(term);
      }
    }
    const double scale = std::sqrt(gram.weights.at(t));
    rescale(row, scale);
    *std::copy_n(&row.at(0), d, &balanced[t * (d + 1)]) =
        row_rounding * scale * std::sqrt(dot(sizes, sizes));
  }
  return balanced;
}

void count_perfect(const Counting& counting, Index first, Index count, int threads,
                   double* records) {
  const Balanced rows(counting.rows.balanced);
  parallel_for(count, threads, [&](Index shard) {
    SequenceSampler sampler(counting, rows);
    for (Index i = 0; i < counting.shard_records; ++i) {
      double* record = records + (shard * counting.shard_records + i) * perfect_record_size;
      const Index start = ((first + shard) * counting.shard_records + i) * counting.record_draws;
      WeightedMean mean, allowance;
      for (Index k = 0; k < counting.record_draws; ++k) {
        const SequenceSampler::Draw draw = sampler.draw(counting.first_draw + start + k);
        mean.add(draw.log_weight, draw.unclear);
        allowance.add(draw.log_weight,
                      std::expm1(std::min(draw.log_allowed - draw.log_weight, 100.0)));
        record[3] = draw.mixed;
      }
      record[0] = mean.log_weight - std::log(double(counting.record_draws));
      record[1] = mean.value;
      record[2] = allowance.value;
    }
  });
}

double count_separable(const Arrangement& arrangement) {
  const Rows<double>& rows = arrangement.balanced;
  std::vector<double> memory(rows.size * rows.columns *
                             (std::min<Index>(rows.size, rows.columns) + 2));
  RegionCounter counter{rows.columns - 1, arrangement.resolves_ties,
                        Echelon(arrangement.own, arrangement.has_intercept())};
  return counter.count(rows.entries, rows.size, memory.data(), 0);
}

}  // namespace shtarkov::sampling

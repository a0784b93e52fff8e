#include "methods/sample/columns.hpp"

#include "linalg/factor.hpp"

namespace shtarkov::sampling {
namespace {

// Rows gathered before they are multiplied: four columns of them stay in the first cache.
constexpr Index gathered_rows = 512;
// The side of a tile of sums that fits in the registers.
constexpr int tile = vector_registers >= 32 ? 4 : 3;

// The inner products of `tile` runs of packs with `tile` others, which lie `stride` apart.
template <class P, bool Diagonal>
void multiply_tile(const V* down, const V* across, Index stride, Index packs,
                   double (&products)[tile][tile]) {
  [&]<int... Entry>(std::integer_sequence<int, Entry...>) {
    // Sums that are named one by one stay in registers; GCC keeps an array of them in memory.
    [&](auto... sums) {
      for (Index k = 0; k < packs; ++k) {
        ((sums += Diagonal && Entry % tile < Entry / tile
                      ? P{}
                      : P(down[Entry / tile * stride + k]) * P(across[Entry % tile * stride + k])),
         ...);
      }
      ((products[Entry / tile][Entry % tile] =
            Diagonal && Entry % tile < Entry / tile ? 0 : quick_sum(sums)),
       ...);
    }((void(Entry), P{})...);
  }(std::make_integer_sequence<int, tile * tile>{});
}

// Calls run<N>(first) on runs of N packs that make up [first, end), with N as long as fits.
template <int Longest, class Run>
SHTARKOV_INLINE void in_runs(Index first, Index end, Run run) {
  for (; first + Longest <= end; first += Longest) run.template operator()<Longest>(first);
  if constexpr (Longest > 1) in_runs<Longest / 2>(first, end, run);
}

}  // namespace

Columns::Columns(const Rows<double>& source)
    : rows(source),
      size(rows.size),
      dimension(rows.columns),
      counts(size),
      entries_(dimension, size) {
  for (Index t = 0; t < size; ++t) {
    counts.at(t) = rows.count(t);
    for (int j = 0; j < dimension; ++j) entries_.at(j, t) = rows.row(t)[j];
  }
}

void Columns::multiply(ConstPacks w, Vector& z) const {
  throw_if_stopped();
  const double* weights = numbers(w);
  in_runs<8>(0, entries_.packs(), [&]<int N>(Index first) {
    V sums[N] = {};
    for (int j = 0; j < dimension; ++j) {
      for (int a = 0; a < N; ++a) sums[a] += weights[j] * entries_[j][first + a];
    }
    for (int a = 0; a < N; ++a) z[first + a] = sums[a];
  });
}

void Columns::multiply_transposed(const Vector& r, Vector& result) const {
  in_runs<8>(0, dimension, [&]<int N>(Index first) {
    V sums[N] = {};
    for (Index k = 0; k < entries_.packs(); ++k) {
      for (int a = 0; a < N; ++a) sums[a] += r[k] * entries_[first + a][k];
    }
    for (int a = 0; a < N; ++a) result.at(first + a) = quick_sum(sums[a]);
  });
}

Gram::Gram(const Columns& source, bool single)
    : columns(source),
      weights(columns.size),
      upper(columns.dimension, columns.dimension),
      single_(single),
      gathered_(columns.dimension + tile, std::min(gathered_rows, columns.size) + 3 * width) {}

void Gram::compute() {
  ++computed;
  upper.zero();
  if (single_) return compute_single();
  const int d = columns.dimension;
  const Index packs = std::ssize(weights), stride = gathered_.packs() * width;
  Index count = 0;
  for (Index k = 0; k < packs; ++k) {
    const auto kept = weights[k] > 0;
    if (any(kept)) {
      const V root = sqrt(weights[k]);
      const V* from = &columns[0][k];
      double* to = &gathered_.at(0, count);
      int added = 0;
      for (int j = 0; j < d; ++j)
        added = store_chosen(to + j * stride, kept, root * from[j * packs]);
      count += added;
    }
    if (count < gathered_rows && k + 1 < packs) continue;
    for (int j = 0; j < d; ++j) store(&gathered_.at(j, count), V{});
    add_gathered<V>(packs_for(std::exchange(count, 0)));
  }
}

// At one scale few rows have no weight, so all are gathered.
void Gram::compute_single() {
  const Index packs = std::ssize(weights), stride = gathered_.packs();
  Index count = 0;
  for (Index k = 0; k < packs; k += 2) {
    const Index next = std::min(k + 1, packs - 1);
    const Pack<float> root = sqrt(narrow(weights[k], next > k ? weights[next] : V{}));
    const V* from = columns[0].data();
    V* to = &gathered_[0][count++];
    for (int j = 0; j < columns.dimension; ++j, from += packs)
      to[j * stride] = V(root * narrow(from[k], from[next]));
    if (count * width >= gathered_rows || k + 2 >= packs)
      add_gathered<Pack<float>>(std::exchange(count, 0));
  }
}

// P is the type of pack whose bits `gathered_` holds.
template <class P>
void Gram::add_gathered(Index packs) {
  const int d = columns.dimension;
  const Index stride = gathered_.packs();
  for (int top = 0; top < d; top += tile) {
    if (top % (16 * tile) == 0) throw_if_stopped();
    for (int left = top; left < d; left += tile) {
      double products[tile][tile];
      const auto multiply = left == top ? multiply_tile<P, true> : multiply_tile<P, false>;
      multiply(gathered_[top].data(), gathered_[left].data(), stride, packs, products);
      for (int a = 0; a < std::min(tile, d - top); ++a) {
        for (int b = left == top ? a : 0; b < std::min(tile, d - left); ++b)
          upper.at(top + a, left + b) += products[a][b];
      }
    }
  }
}

Root Root::of_diagonal(int dimension, const double* diagonal) {
  Root root(dimension);
  for (int j = 0; j < dimension; ++j) {
    root.entries.at(j, j) = std::sqrt(diagonal[j]);
    root.inverses_[j] = 1 / root.entries.at(j, j);
  }
  return root;
}

Root Root::read(int dimension, const double* from) {
  Root root(dimension);
  for (int i = 0; i < dimension; ++i, from += dimension) {
    std::copy_n(from, dimension, numbers(root.entries[i]));
    root.inverses_[i] = 1 / from[i];
  }
  return root;
}

void Root::write(double* to) const {
  for (int i = 0; i < d_; ++i) to = std::copy_n(numbers(entries[i]), d_, to);
}

Matrix Root::square() const {
  Matrix upper(d_, d_);
  for (int i = 0; i < d_; ++i) {
    for (int k = 0; k <= i; ++k) {
      if (entries.at(k, i) != 0) add_multiple(upper[i], entries.at(k, i), entries[k], i / width);
    }
  }
  return upper;
}

bool Root::factor(const Matrix& gram, const Matrix& base, double scale, double ridge,
                  double least_share) {
  const Index packs = entries.packs();
  for (int i = 0; i < d_; ++i) {
    const Packs row = entries[i];
    in_runs<8>(i / width, packs, [&]<int N>(Index first) {
      V sums[N];
      for (int a = 0; a < N; ++a) sums[a] = gram[i][first + a] + scale * base[i][first + a];
      for (int k = 0; k < i; ++k) {
        for (int a = 0; a < N; ++a) sums[a] -= entries.at(k, i) * entries[k][first + a];
      }
      for (int a = 0; a < N; ++a) row[first + a] = sums[a];
    });
    const double pivot = entries.at(i, i) + ridge;
    if (!(pivot > least_share * (gram.at(i, i) + scale * base.at(i, i)))) return false;
    inverses_[i] = 1 / std::sqrt(pivot);
    const V place = count_from(-(i % width));
    V& leading = row[i / width];
    leading = select(place > 0, leading, select(place == 0, broadcast<V>(pivot), V{}));
    rescale(row.subspan(i / width), inverses_[i]);
  }
  return true;
}

void Root::rotate_in(const Gram& gram, const Root& base, double scale, double ridge) {
  entries.zero();
  for (int i = 0; i < d_; ++i) {
    add_multiple(entries[i], std::sqrt(scale), base.entries[i]);
    entries.at(i, i) = std::hypot(entries.at(i, i), std::sqrt(ridge + negligible<V>));
  }
  Vector x(d_);
  for (Index t = 0; t < gram.columns.size; ++t) {
    if (!(gram.weights.at(t) > 0)) continue;
    throw_if_stopped();
    gram.columns.copy_row(t, x);
    rescale(x, std::sqrt(gram.weights.at(t)));
    for (int i = 0; i < d_; ++i) {
      const double pivot = entries.at(i, i), entry = x.at(i);
      const double inverse = 1 / std::sqrt(pivot * pivot + entry * entry);
      const double cosine = pivot * inverse, sine = entry * inverse;
      for (Index k = i / width; k < entries.packs(); ++k) {
        const V old = entries[i][k];
        entries[i][k] = cosine * old + sine * x[k];
        x[k] = select(count_from(double(k * width)) > i, cosine * x[k] - sine * old, V{});
      }
    }
  }
  for (int i = 0; i < d_; ++i) inverses_[i] = 1 / entries.at(i, i);
}

void Root::multiply(ConstPacks x, Vector& product) const {
  for (int i = 0; i < d_; ++i) product.at(i) = dot(entries[i], x, i / width);
}

void Root::multiply_transposed(const Vector& x, Vector& product) const {
  product.zero();
  for (int i = 0; i < d_; ++i) add_multiple(product, x.at(i), entries[i], i / width);
}

double Root::squared_distance(const Vector& x, const Vector& centre, Vector& work) const {
  for (std::size_t k = 0; k < work.size(); ++k) work[k] = x[k] - centre[k];
  double square = 0;
  for (int i = 0; i < d_; ++i) square += std::pow(dot(entries[i], work, i / width), 2);
  return square;
}

// Both solves finish a pack before they store it: writing one number of it to memory would
// stall the next load of the whole.
void Root::solve(Packs x) const {
  for (Index pack = entries.packs() - 1; pack >= 0; --pack) {
    const int first = int(pack) * width, count = std::min(width, d_ - first);
    double solved[width] = {};
    for (int a = count - 1; a >= 0; --a) {
      double value = x[pack][a] - dot(entries[first + a], x, pack + 1);
      for (int b = count - 1; b > a; --b) value -= entries.at(first + a, first + b) * solved[b];
      solved[a] = value * inverses_[first + a];
    }
    x[pack] = load<V>(solved);
  }
}

void Root::solve_transposed(Packs x) const {
  for (Index pack = 0; pack < entries.packs(); ++pack) {
    const int first = int(pack) * width, count = std::min(width, d_ - first);
    V left = x[pack], solved{};
#pragma GCC unroll 8
    for (int a = 0; a < width; ++a) {
      if (a >= count) break;
      const double value = left[a] * inverses_[first + a];
      left -= value * entries[first + a][pack];
      solved[a] = value;
      add_multiple(x, -value, entries[first + a], pack + 1);
    }
    x[pack] = solved;
  }
}

double Root::log_determinant() const {
  V logs{}, diagonal = broadcast<V>(1);
  for (int i = 0; i < d_; ++i) {
    diagonal[i % width] = entries.at(i, i);
    if (i % width == width - 1 || i == d_ - 1)
      logs += log(std::exchange(diagonal, broadcast<V>(1)));
  }
  return quick_sum(logs);
}

void Root::inverse_forms(const Columns& columns, Vector& forms) const {
  constexpr int run = vector_registers >= 32 ? 4 : 2;
  std::vector<V> solved(Index(d_) * run);
  in_runs<run>(0, std::ssize(forms), [&]<int N>(Index first) {
    if (first % (64 * run) == 0) throw_if_stopped();
    V squares[N] = {};
    in_runs<4>(0, d_, [&]<int M>(Index top) {
      V sums[M][N];
      for (int i = 0; i < M; ++i) {
        for (int a = 0; a < N; ++a) sums[i][a] = columns[int(top) + i][first + a];
      }
      for (Index k = 0; k < top; ++k) {
#pragma GCC unroll 4
        for (int i = 0; i < M; ++i) {
          for (int a = 0; a < N; ++a) sums[i][a] -= entries.at(k, top + i) * solved[k * N + a];
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < M; ++i) {
#pragma GCC unroll 4
        for (int a = 0; a < N; ++a) {
          const V value = solved[(top + i) * N + a] = sums[i][a] * inverses_[top + i];
          squares[a] += value * value;
          for (int j = i + 1; j < M; ++j) sums[j][a] -= entries.at(top + i, top + j) * value;
        }
      }
    });
    for (int a = 0; a < N; ++a) forms[first + a] = squares[a];
  });
}

}  // namespace shtarkov::sampling

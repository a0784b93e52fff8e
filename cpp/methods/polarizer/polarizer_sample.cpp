#include <algorithm>
#include <vector>

#include "methods/polarizer/polarizer.hpp"
#include "parallel/parallel.hpp"
#include "simd/random.hpp"

namespace shtarkov {
namespace {

using V = Pack<double>;
constexpr double pi = std::numbers::pi;
constexpr int branching = 4;
constexpr double negligible_nats = 20;   // a cell this far below the best adds nothing to the mean
constexpr double peak_tolerance = 5e-7;  // half of the weight's stated error
constexpr int rows_per_log = 8;          // a product of this many squared sines does not underflow

// An interval of theta, with the log likelihood at its centre and a bound on it throughout.
struct Cell {
  double centre, value = 0, bound = 0;
};

// Draws labels at theta, and returns sin and cos of theta - z_t.
std::vector<SinCos<double>> draw_rows(std::span<const double> angles, double theta,
                                      Random<double>& random) {
  std::vector<SinCos<double>> rows(angles.size());
  for (std::size_t first = 0; first < rows.size(); first += lanes<V>) {
    const int count = int(std::min<std::size_t>(lanes<V>, rows.size() - first));
    V x{};
    for (int lane = 0; lane < count; ++lane) x[lane] = angles[first + lane];
    const auto [sin, cos] = sincos(theta - x);
    for (int lane = 0; lane < count; ++lane) {
      const double s = sin[lane], c = cos[lane], label = random.uniform() < c * c;
      rows[first + lane] = {label * c + (1 - label) * s, (1 - label) * c - label * s};
    }
  }
  return rows;
}

// log u <= log u0 + u / u0 - 1 for each u = sin^2 bounds the log likelihood by one sinusoid. Taking
// u0 = sin^2 + half_width^2 keeps that bound close even where a zero lies in the cell.
void evaluate(const std::vector<SinCos<double>>& rows, double half_width,
              std::vector<Cell>& cells) {
  const double offset = half_width * half_width;
  for (std::size_t first = 0; first < cells.size(); first += lanes<V>) {
    throw_if_stopped();
    const int count = int(std::min<std::size_t>(lanes<V>, cells.size() - first));
    V centres{};
    for (int lane = 0; lane < count; ++lane) centres[lane] = cells[first + lane].centre;
    const auto [sin, cos] = sincos(centres);
    V value{}, log_tangents{}, slope{}, inverses{};
    for (std::size_t t = 0; t < rows.size();) {
      V product = broadcast<V>(1), tangent_product = product;
      for (const auto end = std::min(rows.size(), t + rows_per_log); t < end; ++t) {
        const V s = rows[t].sin * cos + rows[t].cos * sin,
                c = rows[t].cos * cos - rows[t].sin * sin;
        const V tangent_point = s * s + offset, inverse = 1 / tangent_point;
        product *= s * s;
        tangent_product *= tangent_point;
        slope += s * c * inverse;
        inverses += inverse;
      }
      value += log(product + 1e-300);
      log_tangents += log(tangent_product);
    }
    const V shares = double(rows.size()) - offset * inverses;
    const V bound = log_tangents + 2 * half_width * abs(slope) - offset * min(inverses, 2 * shares);
    for (int lane = 0; lane < count; ++lane) {
      cells[first + lane] = {centres[lane], value[lane], bound[lane]};
    }
  }
}

// Keeps the cells whose bound is above `threshold`, and cuts each into parts of the given width.
std::vector<Cell> split(const std::vector<Cell>& cells, double threshold, double width) {
  std::vector<Cell> parts;
  for (const Cell& cell : cells) {
    for (int k = 0; k < branching && cell.bound > threshold; ++k) {
      parts.push_back({cell.centre + (k - (branching - 1) / 2.0) * width});
    }
  }
  return parts;
}

}  // namespace

// theta is a random point of a randomly shifted grid, so the labels follow the mean of the
// likelihood over that grid, and the weight is the highest likelihood over that mean. One branch
// and bound finds both: the grid is the centres of the cells of one level.
double polarizer_weight(std::span<const double> angles, std::uint64_t seed, std::uint64_t draw) {
  Random<double> random(seed, draw);
  const std::vector<SinCos<double>> rows = draw_rows(angles, pi * random.uniform(), random);

  // The grid has two points to a standard deviation of the fitted theta.
  double wanted = 4 * pi * std::sqrt(double(rows.size()));
  int grid_level = 0;
  for (; wanted > 8 * branching; wanted /= branching) ++grid_level;
  std::vector<Cell> cells(std::size_t(wanted) + 1);
  double width = pi / double(cells.size());
  const double spacing = width / std::pow(branching, grid_level);
  for (std::size_t k = 0; k < cells.size(); ++k) {
    cells[k].centre = (double(k) + 0.5) * width - spacing / 2;
  }

  double best = -HUGE_VAL, log_mean = 0;
  for (int level = 0; !cells.empty(); ++level) {
    evaluate(rows, width / 2, cells);
    for (const Cell& cell : cells) best = std::max(best, cell.value);
    if (level == grid_level) {
      double total = 0;
      for (const Cell& cell : cells) total += std::exp(cell.value - best);
      log_mean = best + std::log(total * spacing / pi);
    }
    width /= branching;
    cells =
        split(cells, level < grid_level ? best - negligible_nats : best + peak_tolerance, width);
  }
  return std::exp(best - log_mean);
}

}  // namespace shtarkov

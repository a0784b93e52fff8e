// Quadrature nodes for one shell of the mean sum: in a, in b, and in the coordinate s of a row.
#pragma once

#include "methods/theory/mean_sum_shell.hpp"

namespace shtarkov {

// A flat-topped window, 1 - I_x(order, order) with x = phase / end. Where few rows lie near the
// boundary the integrand decays slowly, but what it holds at high phases cancels in the integral
// over w. Fading those phases out lets every grid be geometric.
class Taper {
 public:
  explicit Taper(double depth);

  // One minus the window.
  SHTARKOV_INLINE Pack<double> loss(Pack<double> phase) const {
    using V = Pack<double>;
    if (all(phase < 0.01 * end)) return V{};
    const V x = min(max(phase * (1 / end), V{}), broadcast<V>(1)), rest = 1 - x;
    V even{}, odd{}, power = broadcast<V>(1);
    for (std::size_t k = binomials_.size(); k > 0; k -= 2) {
      odd = odd * (rest * rest) + binomials_[k - 1];
      even = even * (rest * rest) + binomials_[k - 2];
      power *= x * x;
    }
    return (even + rest * odd) * power;
  }

  double end;

 private:
  std::vector<double> binomials_;
};

struct ShellGrid {
  // The nodes a > 0. The terms at -a are the conjugates, and the weights count them.
  struct Along {
    Pack<double> a, weight;
  };

  Taper taper;
  std::vector<Along> along;
  std::vector<RadialNode> across;
  std::vector<AlongNodes> rows;
  bool along_is_whole, across_is_whole;  // false where the grid is cut short of the integrand's end

  double along_edge;  // the terms from this a on tell whether the grid reaches far enough

  // Aims at a relative error of exp(-depth). The constants in it set only the cost: every step
  // shrinks as the depth grows, and the caller measures the error by changing the depth.
  ShellGrid(const MeanSum& problem, const ShellPlan& plan, const GaussRules& gauss, double depth,
            Widening widening);

  // Nodes in s times nodes in z. The table of phasors costs as much as 12 nodes in b.
  double work() const {
    constexpr double width = lanes<Pack<double>>;
    return 2 * width * width * double(rows.size() * along.size() * (across.size() + 12));
  }
};

}  // namespace shtarkov

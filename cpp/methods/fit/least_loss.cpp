#include "methods/fit/least_loss.hpp"

#include "loss/lane_model.hpp"
#include "solver/newton.hpp"

namespace shtarkov {

std::pair<double, double> least_loss(const Design& design, const double* labels) {
  LaneModel<double> model(design);
  model.labels.assign(labels, labels + design.size);
  const auto result =
      Newton<double>(design.weights)
          .solve(model, {.tolerance = 2e-11, .relative_tolerance = 1e-13, .noise = design.noise()});
  return {result.objective, result.converged ? result.error : INFINITY};
}

}  // namespace shtarkov

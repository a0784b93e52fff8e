#include "methods/fit/least_loss.hpp"

#include "solver/certified.hpp"

namespace shtarkov {

std::pair<double, double> least_loss(const Design& design, const double* labels) {
  // Both grow with the rows, as the loss and its rounding do.
  const double size = design.total_count();
  CertifiedSolver<double> solver(design, 2e-11 + 1e-14 * size, 1e-10 + 1e-11 * size);
  solver.loss.labels.assign(labels, labels + design.size);
  const auto [objective, error] = solver.solve();
  return {objective, error};
}

}  // namespace shtarkov

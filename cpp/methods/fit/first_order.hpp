// The maximum-likelihood fit of many well-conditioned columns, with no Hessian of all the rows.
#pragma once

#include <optional>

#include "methods/fit/fit.hpp"

namespace shtarkov {

// Nothing where the data do not suit L-BFGS. A solution whose `overlaps` is false is only a start
// for Newton's method.
std::optional<Solution> fit_first_order(const Dataset& data, double tolerance, int threads);

}  // namespace shtarkov

// -F for one labeling: the infimum of its loss plus penalty, which may lie at infinity.
#pragma once

#include <utility>

#include "data/design.hpp"

namespace shtarkov {

// The infimum and a bound on its error; the bound is infinite if the solve failed.
std::pair<double, double> least_loss(const Design& design, const double* labels);

}  // namespace shtarkov

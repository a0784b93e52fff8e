// The fit with no coefficient held. The loss was last evaluated there, and the rows are whitened.
#pragma once

#include "methods/infer/whitened_fit.hpp"

namespace shtarkov {

// `start` is for the standardized columns, and may be null.
std::unique_ptr<WhitenedFit> find_mode(const Dataset& data, bool penalized, const double* start);
// The lowest minimum of Firth's objective that is found from this start.
std::unique_ptr<WhitenedFit> mode_from(const Dataset& data, Vector start);

}  // namespace shtarkov

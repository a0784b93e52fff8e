// Where else Firth's objective may have a local minimum.
//
// Let a be the variance of a row's linear predictor under the other rows alone. The row's part of
// the penalty is then -log(1 + a n q) / 2. For a large a that is a well round a margin of zero,
// deep enough that the fit can settle either in it or outside it.
#pragma once

#include "loss/firth.hpp"

namespace shtarkov {

struct MarginChange {
  Index row;
  double margin, change;
};

// Moves from the point of the loss's last evaluation, for the rows nearest the boundary first.
std::vector<MarginChange> moves_to_other_minima(const FirthLoss& loss);

// How many starts to try besides: none unless there are such moves, and fits are cheap.
int scattered_starts(const FirthLoss& loss);

}  // namespace shtarkov

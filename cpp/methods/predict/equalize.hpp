// Reweights a grid so that its regret is the same on every labeling.
//
// Each atom w is the maximizer for the statistic s = grad(A + penalty)(w). Its weight is divided by
// the ratio of the mixture's probability of s to exp F(s), and that is repeated until the ratios
// are all near 1. The total weight is then the Shtarkov sum.
#pragma once

#include "data/design.hpp"
#include "methods/predict/mixture.hpp"

namespace shtarkov {

// The atoms have seen no labels, and cover every maximizer. Those that no labeling can come near
// get the weight of padding.
void equalize(const Design& design, const Atoms& atoms, int threads);

}  // namespace shtarkov

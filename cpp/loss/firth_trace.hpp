// The costly part of the Hessian of Firth's penalty. With c = n q (1 - 2 p),
//   K = sum_s sum_t c_s c_t (z_s' I^-1 z_t)^2 z_s z_t'.
// For m rows that is m^2 d products by pairs, or m d^3 / 6 through the third derivatives.
#pragma once

#include "data/whitened.hpp"

namespace shtarkov {

struct SkewedRow {
  Index row;
  double weight;  // c
};

// K / 2, packed, over some of the rows. `scratch` is initialized room for one block.
Vector half_trace(const WhitenedRows& rows, const std::vector<SkewedRow>& chosen,
                  const Factor<double>& information, Block::P* scratch);

}  // namespace shtarkov

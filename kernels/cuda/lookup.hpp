// The kernels of `assign`. Each does the whole job in one launch, with no memory but its arguments.
#pragma once

#include "kernels/assign_bound.hpp"
#include "kernels/cuda/launch.hpp"

namespace nearcode::kernels::cuda {

/// The codewords that the narrow kernel holds at a time.
inline constexpr int narrow_chunk = 1024;

inline bool suits_narrow_lookup(const Vectors& codebook) {
  return codebook.dimension <= (codebook.rows <= narrow_chunk ? 8 : 4);
}

void look_up_narrow(Queue queue, const Lookup& lookup);

/// `route` is wgmma, mma or direct.
void look_up_tiles(Queue queue, const Lookup& lookup, Route route);

}  // namespace nearcode::kernels::cuda

#pragma once

#include "kernels/assign_bound.hpp"
#include "nearcode/context.hpp"

namespace nearcode::engine::cuda {

/// Queues one kernel on the GPU that holds the arrays. Tests force a `route` for rows that are not narrow.
void assign(const Context& context, const kernels::Lookup& lookup, Route route = Route::automatic);

}  // namespace nearcode::engine::cuda

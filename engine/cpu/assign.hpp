#pragma once

#include "kernels/assign_bound.hpp"
#include "nearcode/context.hpp"

namespace nearcode::engine::cpu {

void assign(const Context& context, const kernels::Lookup& lookup);

}  // namespace nearcode::engine::cpu

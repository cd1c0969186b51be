// Checks of the sets of vectors that `pairwise` and `least_squares` take. Each throws InvalidInput.
#pragma once

#include <initializer_list>

#include "engine/plan.hpp"
#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode::checks {

/// An array that a call reads or writes. `data` is not looked at if the array is empty.
struct Operand {
  const char* name;
  const void* data;
  std::size_t alignment;
  Device memory;
  bool is_empty;
};

/// Also checks the shape.
Operand operand(const char* name, const VectorSets& sets, std::int64_t most_columns);

/// Checks the pointers, and returns the device for the call, which can reach every one of them.
Device place_call(const Context& context, std::initializer_list<Operand> operands,
                  const engine::Effort& effort);

}  // namespace nearcode::checks

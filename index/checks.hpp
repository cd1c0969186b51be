// Checks of the arguments that users pass. Each throws InvalidInput. Values are checked where they are read.
#pragma once

#include <new>

#include "nearcode/views.hpp"

namespace nearcode::checks {

/// `what` is "base" or "queries".
void shape(const char* what, std::int64_t rows, std::int64_t dimension);
void vectors(const char* what, const Vectors& vectors);
void same_dimension(std::int64_t of_queries, std::int64_t of_base);
void neighbors_wanted(std::int64_t k, ElementType distance_type);
void results(const Results& results, std::int64_t queries);

/// A GPU index reads host memory and its own GPU's.
void reachable(const char* what, Device memory, Device index);

/// Returns what `call` returns. Large arrays come from pools, which say what they lack; this covers the rest.
template <class Call>
auto reporting_memory(const char* what, const Call& call) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(std::string("host memory ran out during ") + what);
  }
}

}  // namespace nearcode::checks

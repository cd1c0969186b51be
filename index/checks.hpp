// Checks of the arguments that users pass. Each throws InvalidInput. Values are checked where they are read.
// `what` names an argument, and follows "the" in the message.
#pragma once

#include <initializer_list>
#include <new>

#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode {
namespace engine {
struct Effort;
}

namespace checks {

void pointer(const char* what, const void* data, std::size_t alignment);
void shape(const char* what, std::int64_t rows, std::int64_t dimension,
           std::int64_t most_columns = max_dimension);
void vectors(const char* what, const Vectors& vectors);

/// The rows of an index are limited in number too.
void base_shape(std::int64_t rows, std::int64_t dimension);
void base(const Vectors& rows);

/// `what` is a plural, and `holder` is what they are for.
void same_dimension(const char* what, std::int64_t dimension, const char* holder, std::int64_t expected);

/// An output is float32 or float64.
void output_type(const char* what, ElementType type);

void neighbors_wanted(std::int64_t k, ElementType distance_type);
void results(const Results& results, std::int64_t queries);

/// A GPU reads host memory and its own.
void reachable(const char* what, Device memory, Device device);

/// An array that a call reads or writes. `data` is not looked at if the array is empty.
struct Operand {
  const char* what;
  const void* data;
  std::size_t alignment;
  Device memory;
  bool is_empty;
};

/// Also checks the shape.
Operand operand(const char* what, const VectorSets& sets, std::int64_t most_columns = max_dimension);

/// Checks the pointers, and returns the device for the call, which can reach every one of them.
Device place_call(const Context& context, std::initializer_list<Operand> operands,
                  const engine::Effort& effort);

/// Returns what `call` returns. Large arrays come from pools, which say what they lack; this covers the rest.
template <class Call>
auto reporting_memory(const char* what, const Call& call) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(std::string("host memory ran out during ") + what);
  }
}

}  // namespace checks
}  // namespace nearcode

// The two ends of a streaming search. Each is called in query order and by one thread at a time, though
// not always by the caller's; the source and the sink may run at the same time.
#pragma once

#include <cstdint>

#include "nearcode/views.hpp"

namespace nearcode {

class NEARCODE_API Source {
 public:
  virtual ~Source() = default;
  [[nodiscard]] virtual ElementType type() const = 0;
  [[nodiscard]] virtual std::int64_t dimension() const = 0;
  /// Writes up to `capacity` dense rows into host memory and returns how many; 0 ends the stream.
  virtual std::int64_t read(void* rows, std::int64_t capacity) = 0;
};

class NEARCODE_API Sink {
 public:
  virtual ~Sink() = default;
  [[nodiscard]] virtual ElementType distance_type() const { return ElementType::float32; }
  /// Takes the results of the queries from `first_query` on. They are in host memory, valid until it returns.
  virtual void write(std::int64_t first_query, const Results& results) = 0;
};

}  // namespace nearcode

#include "index/checks.hpp"

#include <fmt/format.h>

namespace nearcode::checks {
namespace {

void pointer(const char* what, const void* data, std::size_t alignment) {
  if (data == nullptr) throw InvalidInput(fmt::format("the pointer to the {} is null", what));
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    throw InvalidInput(
        fmt::format("the pointer to the {} is {}; expected a multiple of {}", what, data, alignment));
  }
}

}  // namespace

void shape(const char* what, std::int64_t rows, std::int64_t dimension) {
  if (dimension < 1 || dimension > max_dimension) {
    throw InvalidInput(
        fmt::format("the dimension of the {} is {}; expected 1 to {}", what, dimension, max_dimension));
  }
  if (rows < 0)
    throw InvalidInput(fmt::format("the row count of the {} is {}; expected 0 or more", what, rows));
  if (std::string_view(what) == "base" && rows > max_rows) {
    throw InvalidInput(fmt::format("the base has {} rows; an index holds at most {}", rows, max_rows));
  }
}

void vectors(const char* what, const Vectors& vectors) {
  shape(what, vectors.rows, vectors.dimension);
  if (vectors.rows > 0) pointer(what, vectors.data, size_of(vectors.type));
}

void same_dimension(std::int64_t of_queries, std::int64_t of_base) {
  if (of_queries != of_base) {
    throw InvalidInput(
        fmt::format("the queries have dimension {} but the base has dimension {}", of_queries, of_base));
  }
}

void neighbors_wanted(std::int64_t k, ElementType distance_type) {
  if (k < 1 || k > max_rows) throw InvalidInput(fmt::format("k is {}; expected 1 to {}", k, max_rows));
  if (distance_type != ElementType::float32 && distance_type != ElementType::float64) {
    throw InvalidInput(
        fmt::format("the distance type is {}; expected float32 or float64", to_string(distance_type)));
  }
}

void results(const Results& results, std::int64_t queries) {
  neighbors_wanted(results.k, results.distance_type);
  if (results.queries != queries) {
    throw InvalidInput(
        fmt::format("the results have {} rows but there are {} queries", results.queries, queries));
  }
  if (queries == 0) return;
  pointer("distances", results.distances, size_of(results.distance_type));
  pointer("ids", results.ids, sizeof(std::int64_t));
}

void reachable(const char* what, Device memory, Device index) {
  if (memory.is_cuda() && index.is_cuda() && memory != index) {
    throw InvalidInput(fmt::format("the memory of the {} is on {} but the index is on {}", what,
                                   to_string(memory), to_string(index)));
  }
}

}  // namespace nearcode::checks

#include "index/checks.hpp"

#include <fmt/format.h>

#include "engine/devices.hpp"

namespace nearcode::checks {

void pointer(const char* what, const void* data, std::size_t alignment) {
  if (data == nullptr) throw InvalidInput(fmt::format("the pointer to the {} is null", what));
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    throw InvalidInput(
        fmt::format("the pointer to the {} is {}; expected a multiple of {}", what, data, alignment));
  }
}

void shape(const char* what, std::int64_t rows, std::int64_t dimension, std::int64_t most_columns) {
  if (dimension < 1 || dimension > most_columns) {
    throw InvalidInput(
        fmt::format("the dimension of the {} is {}; expected 1 to {}", what, dimension, most_columns));
  }
  if (rows < 0)
    throw InvalidInput(fmt::format("the row count of the {} is {}; expected 0 or more", what, rows));
}

void vectors(const char* what, const Vectors& vectors) {
  shape(what, vectors.rows, vectors.dimension);
  if (vectors.rows > 0) pointer(what, vectors.data, size_of(vectors.type));
}

void base_shape(std::int64_t rows, std::int64_t dimension) {
  shape("base", rows, dimension);
  if (rows > max_rows)
    throw InvalidInput(fmt::format("the base has {} rows; an index holds at most {}", rows, max_rows));
}

void base(const Vectors& rows) {
  base_shape(rows.rows, rows.dimension);
  vectors("base", rows);
}

void same_dimension(const char* what, std::int64_t dimension, const char* holder, std::int64_t expected) {
  if (dimension == expected) return;
  throw InvalidInput(
      fmt::format("the {} have dimension {} but the {} has dimension {}", what, dimension, holder, expected));
}

void output_type(const char* what, ElementType type) {
  if (type == ElementType::float32 || type == ElementType::float64) return;
  throw InvalidInput(fmt::format("the {} type is {}; expected float32 or float64", what, to_string(type)));
}

void neighbors_wanted(std::int64_t k, ElementType distance_type) {
  if (k < 1 || k > max_rows) throw InvalidInput(fmt::format("k is {}; expected 1 to {}", k, max_rows));
  output_type("distance", distance_type);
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

void reachable(const char* what, Device memory, Device device) {
  if (memory.is_cuda() && device.is_cuda() && memory != device) {
    throw InvalidInput(fmt::format("the memory of the {} is on {} but the work is on {}", what,
                                   to_string(memory), to_string(device)));
  }
}

Operand operand(const char* what, const VectorSets& sets, std::int64_t most_columns) {
  const Vectors& first = sets.first;
  if (sets.count < 0)
    throw InvalidInput(fmt::format("the {} are in {} sets; expected 0 or more", what, sets.count));
  shape(what, first.rows, first.dimension, most_columns);
  return {what, first.data, size_of(first.type), first.device, sets.count == 0 || first.rows == 0};
}

Device place_call(const Context& context, std::initializer_list<Operand> operands,
                  const engine::Effort& effort) {
  Device memory = Device::cpu();
  for (const Operand& operand : operands) {
    if (operand.is_empty) continue;
    pointer(operand.what, operand.data, operand.alignment);
    engine::check_memory(context, operand.what, operand.data, operand.memory);
    if (operand.memory.is_cuda()) memory = operand.memory;
  }
  const Device device = engine::choose_device(context, memory, effort);
  for (const Operand& operand : operands) {
    if (!operand.is_empty) reachable(operand.what, operand.memory, device);
  }
  return device;
}

}  // namespace nearcode::checks

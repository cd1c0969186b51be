#include "index/set_checks.hpp"

#include <fmt/format.h>

#include "engine/dense/backend.hpp"

namespace nearcode::checks {

Operand operand(const char* name, const VectorSets& sets, std::int64_t most_columns) {
  const Vectors& first = sets.first;
  if (sets.count < 0 || first.rows < 0) {
    throw InvalidInput(
        fmt::format("{} has {} sets of {} rows; expected 0 or more of each", name, sets.count, first.rows));
  }
  if (first.dimension < 1 || first.dimension > most_columns) {
    throw InvalidInput(
        fmt::format("the dimension of {} is {}; expected 1 to {}", name, first.dimension, most_columns));
  }
  return {name, first.data, size_of(first.type), first.device, sets.count == 0 || first.rows == 0};
}

Device place_call(const Context& context, std::initializer_list<Operand> operands,
                  const engine::Effort& effort) {
  Device memory = Device::cpu();
  for (const Operand& operand : operands) {
    if (operand.is_empty) continue;
    if (operand.data == nullptr || reinterpret_cast<std::uintptr_t>(operand.data) % operand.alignment != 0) {
      throw InvalidInput(fmt::format("the pointer to {} is {}; expected a multiple of {} that is not null",
                                     operand.name, operand.data, operand.alignment));
    }
    if (!operand.memory.is_cuda()) continue;
    engine::cuda::check_memory(operand.name, operand.data, operand.memory);
    memory = operand.memory;
  }
  const Device device = engine::choose_device(context, memory, effort);
  for (const Operand& operand : operands) {
    if (!operand.is_empty && operand.memory.is_cuda() && device.is_cuda() && operand.memory != device) {
      throw InvalidInput(fmt::format("the memory of {} is on {} but the work is on {}", operand.name,
                                     to_string(operand.memory), to_string(device)));
    }
  }
  return device;
}

}  // namespace nearcode::checks

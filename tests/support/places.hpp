// Runs a test on each instruction set of the CPU, and on a GPU, with the arrays in either memory.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <ostream>
#include <vector>

#include "nearcode/nearcode.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/random.hpp"
#include "tests/support/table.hpp"

namespace nearcode::tests {

struct Place {
  Device device;
  Device memory;
  std::int64_t target = 0;  ///< Highway's; 0 is the best
};

std::ostream& operator<<(std::ostream& stream, const Place& place);

std::vector<Place> cpu_places();
std::vector<Place> gpu_places();

class PlaceTest : public testing::TestWithParam<Place> {
 protected:
  void SetUp() override;
  void TearDown() override;

  static const Context& context();
  static Context with_budget(std::size_t bytes) {
    return Context({.device = GetParam().device, .threads = 3, .memory_budget = bytes});
  }

  /// An array that starts as a copy of host memory, in the memory of the place.
  class Copy {
   public:
    Copy(const void* host, std::size_t bytes);
    explicit Copy(const Table& table)
        : Copy(table.view().data, table.rows() * table.dimension() * size_of(table.view().type)) {}

    [[nodiscard]] void* data() const { return data_.get(); }
    void copy_to(void* host) const;

    /// The same view of this copy as `sets` is of the original.
    [[nodiscard]] VectorSets view(VectorSets sets) const;

   private:
    const void* original_;
    std::size_t bytes_;
    std::shared_ptr<void> data_;
  };
};

/// A table's rows as `count` sets.
VectorSets in_sets(const Table& table, std::int64_t count);

/// Of host memory.
double value_at(const Vectors& vectors, std::int64_t row, std::int64_t column);

}  // namespace nearcode::tests

#define NEARCODE_IN_EVERY_PLACE(suite)                                                                      \
  INSTANTIATE_TEST_SUITE_P(Cpu, suite, testing::ValuesIn(cpu_places()), testing::PrintToStringParamName()); \
  INSTANTIATE_TEST_SUITE_P(Gpu, suite, testing::ValuesIn(gpu_places()), testing::PrintToStringParamName())

// Runs a test on each instruction set that the kernels are compiled for and this chip has.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/table.hpp"

namespace nearcode::tests {

class TargetTest : public testing::TestWithParam<std::int64_t> {
 public:
  static std::vector<std::int64_t> targets();
  static std::string name(const testing::TestParamInfo<std::int64_t>& target);

 protected:
  void SetUp() override;
  void TearDown() override;
};

/// The key of one query and one row, from `kernels::ordered_sum`.
double plain_key(Metric metric, const Vectors& queries, std::int64_t query, const Vectors& rows,
                 std::int64_t row);

}  // namespace nearcode::tests

#define NEARCODE_ON_EVERY_TARGET(suite) \
  INSTANTIATE_TEST_SUITE_P(Cpu, suite, testing::ValuesIn(TargetTest::targets()), TargetTest::name)

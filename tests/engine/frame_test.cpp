#include "engine/frame.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/table.hpp"

namespace nearcode::tests {
namespace {

TEST(Frame, ItsCentreIsTheMedianOfEachColumn) {
  for (std::int64_t rows = 1; rows <= 127; ++rows) {
    const Table& sample = normal(rows, 5, rows);
    const std::vector<double> centre = engine::choose_frame(sample, Metric::sqeuclidean).centre;
    for (std::int64_t column = 0; column < sample.dimension(); ++column) {
      std::vector<double> values(rows);
      for (std::int64_t row = 0; row < rows; ++row) values[row] = sample.at(row, column);
      std::ranges::sort(values);
      ASSERT_EQ(centre[column], values[rows / 2]) << rows << " rows";
    }
  }
}

}  // namespace
}  // namespace nearcode::tests

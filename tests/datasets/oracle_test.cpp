// The oracle judges everything else, so its own answers here are worked out on paper.
#include "datasets/oracle.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace nearcode::tests {
namespace {

using Ids = std::vector<std::int64_t>;
using Distances = std::vector<double>;

/// The five nearest to (3, 4) of four rows that are stored by columns.
std::pair<Ids, Distances> nearest(Metric metric) {
  const std::int8_t columns[] = {0, 6, 3, -3, 0, 8, 4, -4};
  const MatrixView<const std::int8_t> rows{
      .data = columns, .rows = 4, .columns = 2, .row_stride = 1, .column_stride = 4};
  const float query[] = {3, 4};
  Ids ids(5);
  Distances distances(5);
  datasets::oracle_search(rows, {query, ElementType::float32, 1, 2}, metric,
                          {distances.data(), ids.data(), 1, 5});
  return {ids, distances};
}

TEST(Oracle, OrdersByDistanceThenIdAndPads) {
  EXPECT_EQ(nearest(Metric::sqeuclidean),
            std::pair(Ids{2, 0, 1, 3, -1}, Distances{0, 25, 25, 100, HUGE_VAL}));
  EXPECT_EQ(nearest(Metric::euclidean), std::pair(Ids{2, 0, 1, 3, -1}, Distances{0, 5, 5, 10, HUGE_VAL}));
  EXPECT_EQ(nearest(Metric::cosine), std::pair(Ids{1, 2, 0, 3, -1}, Distances{0, 0, 1, 2, HUGE_VAL}));
  EXPECT_EQ(nearest(Metric::inner_product),
            std::pair(Ids{1, 2, 0, 3, -1}, Distances{50, 25, 0, -25, -HUGE_VAL}));
}

}  // namespace
}  // namespace nearcode::tests

// Whatever the shape, the answer is the oracle's. tests/soak varies the values too.
#include "tests/support/problem.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

class Properties : public RouteTest {
 public:
  /// Plain values at k = 1 and above, under each metric in turn, so that a failure is due to the shape.
  void check_shape(std::int64_t rows, std::int64_t dimension, std::int64_t queries, std::int64_t k) {
    const Metric metric = all_metrics.at(++shapes_ % all_metrics.size());
    const Table& row_table = normal(rows, dimension, 1);
    const Table& query_table = normal(queries, dimension, 2);
    ASSERT_TRUE(is_exact(row_table, query_table, 1, metric));
    ASSERT_TRUE(is_exact(row_table, query_table, k, metric));
  }

 private:
  std::size_t shapes_ = 0;
};

TEST_P(Properties, AnyRowCount) {
  for (const int rows : row_counts) ASSERT_NO_FATAL_FAILURE(check_shape(rows, 20, 19, 5));
}

TEST_P(Properties, AnyQueryCount) {
  for (const int queries : query_counts) ASSERT_NO_FATAL_FAILURE(check_shape(1100, 40, queries, 5));
}

TEST_P(Properties, AnyDimension) {
  for (const int dimension : dimensions) {
    ASSERT_NO_FATAL_FAILURE(check_shape(420, dimension, 3, 2));
    ASSERT_NO_FATAL_FAILURE(check_shape(420, dimension, 131, 2));
  }
}

TEST_P(Properties, AnyK) {
  const Table& rows = normal(70'000, 12, 1);
  const Table& queries = normal(5, 12, 2);
  const Answer& expected = oracle(rows, queries, 20'000);
  const Index index(context(), rows, options());
  for (const int k : ks) ASSERT_TRUE(same(search(context(), index, queries, k), expected.first(5, k)));
  for (const int k : {2048, 4097, 20'000}) {
    ASSERT_TRUE(same(search(context(), index, queries, k), expected.first(5, k)));
  }
}

NEARCODE_ON_EVERY_ROUTE(Properties);

}  // namespace
}  // namespace nearcode::tests

// Data like users', which no screen holds exactly. Here the first pass must do the work.
#include "datasets/generate.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

struct Workload {
  Workload(decltype(datasets::gauss) generate, std::int64_t row_count, std::int64_t query_count,
           std::int64_t dimension)
      : row_values(generate(row_count, dimension, 1)),
        query_values(generate(query_count, dimension, 2)),
        rows(view_of(row_values, dimension)),
        queries(view_of(query_values, dimension)) {}

  std::vector<float> row_values;
  std::vector<float> query_values;
  Vectors rows;
  Vectors queries;
};

class Workloads : public RouteTest {
 public:
  /// `ks` is in rising order.
  static void check(const Workload& workload, const std::vector<std::int64_t>& ks) {
    for (const Metric metric : metrics()) {
      const Index index(context(), workload.rows, options(metric));
      const Answer& expected = oracle(workload.rows, workload.queries, ks.back(), metric);
      for (const std::int64_t k : ks) {
        const Answer found = search(context(), index, workload.queries, k);
        ASSERT_TRUE(same(found, expected.first(found.queries, k))) << to_string(metric);
        EXPECT_TRUE(first_pass_sufficed(found)) << to_string(metric);
      }
    }
  }
};

TEST_P(Workloads, LargeEmbed768) {
  static const Workload workload(datasets::embed, 40'000, 200, 768);
  check(workload, {1, 100});
}

TEST_P(Workloads, LargeGauss100) {
  static const Workload workload(datasets::gauss, 50'001, 300, 100);
  check(workload, {1, 100});
}

TEST_P(Workloads, LargeSiftLike) {
  static const Workload workload(datasets::sift_like, 100'000, 70, 128);
  check(workload, {10, 1000});
}

TEST_P(Workloads, LargeAssignmentToCodes) {
  static const Workload workload(datasets::embed, 1000, 5000, 128);
  check(workload, {1});
}

TEST_P(Workloads, AFewQueries) {
  static const Workload workload(datasets::embed, 33'000, 3, 64);
  check(workload, {10});
}

NEARCODE_ON_EVERY_ROUTE(Workloads);

}  // namespace
}  // namespace nearcode::tests

// Searches under masks and labels, in each way of narrowing them.
#include <bit>
#include <cmath>

#include "tests/backend/fixture.hpp"

namespace nearcode::tests {
namespace {

using engine::Narrowing;
using Filters = RouteTest;

/// Fixed, and unrelated to the rows' order or values.
std::int64_t scrambled(std::int64_t row, std::int64_t range) {
  return static_cast<std::int64_t>((static_cast<std::uint64_t>(row) * 0x9e3779b97f4a7c15U >> 32U)) % range;
}

Ids labels_for(std::int64_t queries, const std::function<std::int64_t(std::int64_t)>& label) {
  Ids labels;
  for (std::int64_t query = 0; query < queries; ++query) labels.push_back(label(query));
  return labels;
}

TEST_P(Filters, MasksOfEveryShareInEveryMetric) {
  for (const Metric metric : six_metrics) {
    const Table& rows = normal(9001, 37, 1, type_for(metric));
    const Table& queries = normal(35, 37, 2, type_for(metric));
    Subject subject(context(), rows, options(metric));
    for (const std::int64_t thousandths : {0, 1, 50, 500, 999}) {
      subject.set_mask([&](std::int64_t row) { return scrambled(row, 1000) < thousandths; });
      for (const std::int64_t k : {1, 12}) EXPECT_TRUE(subject.is_exact(queries, k)) << thousandths;
    }
  }
}

TEST_P(Filters, MasksWithPatternsAndLargeK) {
  const Table& queries = normal(35, 37, 2);
  Subject subject(context(), normal(9001, 37, 1), options());
  const std::vector<std::function<bool(std::int64_t)>> patterns = {
      [](std::int64_t row) { return row % 32 == 5; }, [](std::int64_t row) { return row >= 6000; },
      [](std::int64_t row) { return row == 9000; }, [](std::int64_t row) { return row / 128 % 2 == 1; }};
  for (const auto& pattern : patterns) {
    subject.set_mask(pattern);
    for (const std::int64_t k : {10, 400, 3100}) EXPECT_TRUE(subject.is_exact(queries, k));
  }
}

TEST_P(Filters, ANarrowMaskIsPadded) {
  const Table rows(1000, 1, [](std::int64_t row, std::int64_t) { return static_cast<double>(row); });
  Subject subject(context(), rows, options());
  subject.set_mask([](std::int64_t row) { return row == 31 || row == 64 || row == 999; });
  const Table query = filled(1, 1, 0);
  EXPECT_EQ(subject.search(query, 5).ids, (Ids{31, 64, 999, -1, -1}));
  EXPECT_TRUE(subject.is_exact(query, 5));
}

// A threshold from rows that do not pass would be too high, and a list that took them would overflow.
TEST_P(Filters, DenyingTheQueriesOwnClusterCostsNoFurtherPass) {
  if (!screens()) GTEST_SKIP() << "there is only one pass";
  const Table& noise = normal(40'000, 48, 3);
  const auto is_near = [](std::int64_t row) { return scrambled(row, 2) == 0; };
  const Table rows(noise.rows(), 48, [&](std::int64_t row, std::int64_t column) {
    return noise.at(row, column) * (is_near(row) ? 0.5 : 1) + (column == 0 && !is_near(row) ? 4 : 0);
  });
  const Table& queries = normal(20, 48, 4);
  Subject subject(context(), rows, options());
  subject.set_mask([&](std::int64_t row) { return !is_near(row); });
  for (const std::int64_t k : {1, 10}) {
    const Answer answer = subject.search(queries, k, Narrowing::masked);
    EXPECT_TRUE(same(answer, subject.expected(queries, k)));
    EXPECT_TRUE(first_pass_sufficed(answer));
  }
}

TEST_P(Filters, TiesAmongPassingRowsStepUpToTheLastPass) {
  const Table rows = filled(12'000, 8, 1);
  Subject subject(context(), rows, options());
  subject.set_mask([](std::int64_t row) { return row % 7 != 0; });
  EXPECT_TRUE(subject.is_exact(normal(9, 8, 5), 10));
}

TEST_P(Filters, ManyQueriesForTheNearestPassingRow) {
  Subject subject(context(), normal(300, 32, 6), options());
  subject.set_mask([](std::int64_t row) { return row % 3 == 1; });
  EXPECT_TRUE(subject.is_exact(normal(4200, 32, 7), 1));
}

TEST_P(Filters, LabelsOfEverySizeWithAndWithoutAMask) {
  // Half the rows have one label, a quarter the next, and so on. Some queries have a label that no row has.
  const auto of_row = [](std::int64_t row) {
    return -1'000'000'000'000 * std::countr_one(static_cast<std::uint64_t>(scrambled(row, 1 << 20)));
  };
  for (const Metric metric : {Metric::euclidean, Metric::cosine, Metric::hamming}) {
    const Table& queries = normal(35, 37, 2, type_for(metric));
    Subject subject(context(), normal(9001, 37, 1, type_for(metric)), options(metric));
    subject.set_labels(of_row, labels_for(35, [](std::int64_t query) {
                         return query % 9 == 8 ? 5 : -1'000'000'000'000 * (query * query % 15);
                       }));
    EXPECT_TRUE(subject.is_exact(queries, 10));
    subject.set_mask([](std::int64_t row) { return row % 5 < 2; });
    for (const std::int64_t k : {1, 10, 1200}) EXPECT_TRUE(subject.is_exact(queries, k));
  }
}

TEST_P(Filters, ManySmallLabelsAreListedTogether) {
  const Table& queries = normal(700, 20, 9);
  Subject subject(context(), normal(1500, 20, 8), options());
  subject.set_labels([](std::int64_t row) { return scrambled(row, 300); },
                     labels_for(700, [](std::int64_t query) { return query * 7 % 310; }));
  const Answer answer = subject.search(queries, 6);
  EXPECT_TRUE(same(answer, subject.expected(queries, 6)));
  ASSERT_EQ(answer.report.passes.size(), 1) << describe(answer.report);
  EXPECT_EQ(answer.report.passes[0].precision, Precision::float64);
}

TEST_P(Filters, ABadQueryIsNamedByItsOwnRow) {
  Table queries = normal(35, 37, 2);
  queries.set(23, 4, std::nan(""));
  Subject subject(context(), normal(9001, 37, 1), options());
  subject.set_labels([](std::int64_t row) { return row % 4; },
                     labels_for(35, [](std::int64_t query) { return (40 - query) % 4; }));
  for (const std::int64_t step : {2, 100'000}) {
    subject.set_mask([&](std::int64_t row) { return row % step == step - 1; });
    for (const Narrowing narrowing : {Narrowing::masked, Narrowing::listed, Narrowing::gathered}) {
      EXPECT_TRUE(throws<InvalidInput>([&] { std::ignore = subject.search(queries, 3, narrowing); },
                                       {"row 23 of the queries"}));
    }
  }
}

TEST_P(Filters, QueriesAndResultsInTheDevicesMemoryBeforeTheRoot) {
  const Table& rows = normal(9001, 37, 1);
  const Table& queries = normal(35, 37, 2);
  Subject rooted(context(), rows, options(Metric::euclidean));
  Subject squared(context(), rows, options());
  const engine::Site site(context(), device());
  const auto values = site.array<float>(queries.rows() * queries.dimension(), "the test");
  const Vectors brought = site.bring(queries, values.data());
  const auto ids = site.array<std::int64_t>(queries.rows() * 7, "the test");
  const auto distances = site.array<double>(ids.size(), "the test");
  const auto check = [&] {
    for (const Narrowing narrowing : {Narrowing::masked, Narrowing::listed, Narrowing::gathered}) {
      engine::search_filtered(context(), rooted.backend(), brought,
                              {distances.data(), ids.data(), queries.rows(), 7, device()},
                              {rooted.filter(), true, narrowing});
      Answer answer(queries.rows(), 7);
      site.copy(ids.data(), device(), answer.ids.data(), Device::cpu(), ids.size());
      site.copy(distances.data(), device(), answer.distances.data(), Device::cpu(), ids.size());
      EXPECT_TRUE(same(answer, squared.expected(queries, 7)));
    }
  };
  check();
  for (Subject* subject : {&rooted, &squared})
    subject->set_mask([](std::int64_t row) { return row % 3 == 0; });
  check();
  for (Subject* subject : {&rooted, &squared}) {
    subject->set_labels([](std::int64_t row) { return row % 4; },
                        labels_for(35, [](std::int64_t query) { return query % 5; }));
  }
  check();
}

// On a GPU the rows and their codes then live in host memory.
TEST_P(Filters, UnderASmallBudget) {
  const Context tight({.device = device(), .memory_budget = device().is_cuda() ? 10U << 20U : 200U << 10U});
  const Table& queries = normal(9, 160, 11);
  Subject subject(tight, normal(30'000, 160, 10), options());
  subject.set_mask([](std::int64_t row) { return scrambled(row, 3) == 0; });
  EXPECT_TRUE(subject.is_exact(queries, 10));
  subject.set_labels([](std::int64_t row) { return row % 2; },
                     labels_for(9, [](std::int64_t query) { return query % 3; }));
  EXPECT_TRUE(subject.is_exact(queries, 10));
}

NEARCODE_ON_EVERY_ROUTE(Filters);

}  // namespace
}  // namespace nearcode::tests

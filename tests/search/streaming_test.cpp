// Searching from a source to a sink.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <stdexcept>

#include "tests/support/routes.hpp"
#include "tests/support/streams.hpp"

namespace nearcode::tests {
namespace {

class Streaming : public RouteTest {
 public:
  void SetUp() override {
    RouteTest::SetUp();
    if (!IsSkipped()) index = std::make_unique<Index>(context(), rows, options());
  }

  void stream(Source& source, AnswerSink& sink) const {
    sink.answer.report = index->search(context(), source, sink.answer.k, sink);
  }

  [[nodiscard]] testing::AssertionResult holds_first(const AnswerSink& sink, std::int64_t count) const {
    return same(sink.answer, oracle(rows, queries, sink.answer.k).first(count, sink.answer.k));
  }

  const Table& rows = normal(600, 20, 1);
  const Table& queries = normal(1000, 20, 2);
  std::unique_ptr<Index> index;
};

TEST_P(Streaming, ShortReadsArriveInOrder) {
  for (const std::int64_t read_size : {37, 999, 1000}) {
    for (const std::int64_t k : {1, 5}) {
      TableSource source(queries, read_size);
      AnswerSink sink(k);
      stream(source, sink);
      ASSERT_TRUE(holds_first(sink, 1000)) << read_size << " rows a read";
      EXPECT_EQ(sink.answer.report.passes.at(0).queries, 1000);
    }
  }
}

TEST_P(Streaming, TakesAnyElementTypeAndPadsFloat32Distances) {
  for (const ElementType type : all_types) {
    const Table& typed = normal(7, 20, 2, type);
    TableSource source(typed, 3);
    AnswerSink sink(603, ElementType::float32);
    stream(source, sink);
    ASSERT_TRUE(same(sink.answer, oracle(rows, typed, 603).in_float32())) << to_string(type);
  }
}

TEST_P(Streaming, AnEmptySourceWritesNothing) {
  TableSource source(queries.view().slice(0, 0));
  AnswerSink sink(5);
  stream(source, sink);
  EXPECT_EQ(sink.batches, 0);
}

TEST_P(Streaming, ABadQueryIsNamedAndTheSinkKeepsTheEarlierBatches) {
  Table bad = queries;
  bad.set(777, 3, NAN);
  bad.set(801, 3, NAN);
  TableSource source(bad, 50);
  AnswerSink sink(5);
  EXPECT_TRUE(throws<InvalidInput>([&] { stream(source, sink); }, {"row 777 of the queries"}));
  EXPECT_TRUE(holds_first(sink, 750));
}

TEST_P(Streaming, TheSourcesExceptionFollowsTheEarlierBatches) {
  TableSource source(queries, 50, 400);
  AnswerSink sink(5);
  EXPECT_TRUE(throws<std::range_error>([&] { stream(source, sink); }, {"the source failed"}));
  EXPECT_TRUE(holds_first(sink, 400));
}

TEST_P(Streaming, TheSinksExceptionStopsTheReading) {
  TableSource source(queries, 50);
  AnswerSink sink(5, ElementType::float64, 400);
  EXPECT_TRUE(throws<std::range_error>([&] { stream(source, sink); }, {"the sink failed"}));
  EXPECT_TRUE(holds_first(sink, 400));
  EXPECT_LT(source.rows_read(), 1000);
}

TEST_P(Streaming, CancellationKeepsWhatWasDelivered) {
  TableSource source(queries, 50);
  AnswerSink sink(5);
  const Context stoppable = context().with_cancellation([&] { return sink.batches >= 4; });
  EXPECT_TRUE(throws<Cancelled>([&] { index->search(stoppable, source, 5, sink); }));
  EXPECT_GE(sink.answer.queries, 200);
  EXPECT_LT(sink.answer.queries, 1000);
  EXPECT_TRUE(holds_first(sink, sink.answer.queries));
}

TEST_P(Streaming, BadArgumentsAreRefusedBeforeReading) {
  const Table& wider = normal(5, 21, 2);
  TableSource wider_source(wider);
  TableSource source(queries);
  AnswerSink sink(5);
  AnswerSink sink_of_nothing(0);
  AnswerSink sink_of_bytes(5, ElementType::int8);
  EXPECT_TRUE(throws<InvalidInput>([&] { stream(wider_source, sink); }, {"dimension 21", "dimension 20"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { stream(source, sink_of_nothing); }, {"k is 0"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { stream(source, sink_of_bytes); }, {"int8"}));
  EXPECT_EQ(wider_source.rows_read() + source.rows_read(), 0);
}

TEST_P(Streaming, ASourceThatClaimsTooManyRowsIsRefused) {
  struct Boastful : TableSource {
    using TableSource::TableSource;
    std::int64_t read(void* /*rows*/, std::int64_t capacity) override { return capacity + 1; }
  } source(queries);
  AnswerSink sink(5);
  EXPECT_TRUE(throws<InvalidInput>([&] { stream(source, sink); }, {"the source returned"}));
}

/// 64 MB of queries, which is several of the library's own batches.
class ManyBatches : public RouteTest {
 public:
  static constexpr std::size_t budget = 24U << 20U;

  static const Table& queries() { return normal(64'001, 125, 2, ElementType::float64); }

  const Table& rows = normal(70, 125, 1);
};

TEST_P(ManyBatches, LargeStreamUnderABudget) {
  const Context limited({.device = device(), .memory_budget = budget});
  TableSource source(queries());
  AnswerSink sink(2);
  sink.answer.report = Index(limited, rows, options()).search(limited, source, 2, sink);
  EXPECT_TRUE(same(sink.answer, oracle(rows, queries(), 2)));
  EXPECT_GT(sink.batches, 3);
  EXPECT_LE(limited.peak_memory(device()), budget);
}

TEST_P(ManyBatches, LargeViewWithABadQueryNearItsEnd) {
  const Index index(context(), rows, options());
  Table bad = queries();
  bad.set(60'000, 124, NAN);
  EXPECT_TRUE(throws<InvalidInput>([&] { search(context(), index, bad, 1); }, {"row 60000 of the queries"}));
  EXPECT_TRUE(same(search(context(), index, queries(), 1), oracle(rows, queries(), 2).first(64'001, 1)));
}

NEARCODE_ON_EVERY_ROUTE(Streaming);
NEARCODE_ON_EVERY_ROUTE(ManyBatches);

}  // namespace
}  // namespace nearcode::tests

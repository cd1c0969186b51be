// Searching from a source to a sink.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <stdexcept>

#include "engine/copy.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {
namespace {

/// Gives at most `read_size` rows a read, and throws on reaching row `failing_row`.
class TableSource : public Source {
 public:
  explicit TableSource(const Vectors& rows, std::int64_t read_size = max_rows,
                       std::int64_t failing_row = max_rows)
      : rows_(rows), read_size_(read_size), failing_row_(failing_row) {}

  [[nodiscard]] ElementType type() const override { return rows_.type; }
  [[nodiscard]] std::int64_t dimension() const override { return rows_.dimension; }
  [[nodiscard]] std::int64_t rows_read() const { return next_; }

  std::int64_t read(void* rows, std::int64_t capacity) override {
    EXPECT_FALSE(ended_) << "read after the end";
    if (next_ >= failing_row_) throw std::range_error("the source failed");
    const Vectors part = rows_.slice(next_, std::min({capacity, read_size_, rows_.rows - next_}));
    std::copy_n(static_cast<const char*>(part.data), engine::dense_bytes(part), static_cast<char*>(rows));
    next_ += part.rows;
    ended_ = part.rows == 0;
    return part.rows;
  }

 private:
  Vectors rows_;
  std::int64_t read_size_;
  std::int64_t failing_row_;
  std::int64_t next_ = 0;
  bool ended_ = false;
};

/// Collects results, and throws when it is given those of `failing_query`.
class AnswerSink : public Sink {
 public:
  explicit AnswerSink(std::int64_t k, ElementType type = ElementType::float64,
                      std::int64_t failing_query = max_rows)
      : answer(0, k), type_(type), failing_query_(failing_query) {}

  [[nodiscard]] ElementType distance_type() const override { return type_; }

  void write(std::int64_t first_query, const Results& results) override {
    ASSERT_EQ(first_query, answer.queries) << "out of order";
    ASSERT_EQ(results.distance_type, type_);
    if (first_query + results.queries > failing_query_) throw std::range_error("the sink failed");
    answer.ids.insert(answer.ids.end(), results.ids, results.ids + results.queries * results.k);
    for (std::int64_t query = 0; query < results.queries; ++query) {
      for (std::int64_t rank = 0; rank < results.k; ++rank) {
        answer.distances.push_back(results.distance(query, rank));
      }
    }
    answer.queries += results.queries;
    ++batches;
  }

  Answer answer;
  std::atomic<int> batches = 0;

 private:
  ElementType type_;
  std::int64_t failing_query_;
};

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

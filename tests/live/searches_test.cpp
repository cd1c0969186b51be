// Filters, ranges, pairs and streams, on an index of one segment and on one of several.

#include "tests/live/model.hpp"
#include "tests/support/streams.hpp"

namespace nearcode::tests {
namespace {

constexpr std::int64_t rows_a_read = 7;

/// Has three segments, ids out of order, labels and removed rows.
class Searches : public RouteTest {
 protected:
  Index worn_index(const Context& own) {
    Index index(own, filled(0, 12, 0), {.small_segment = 0});
    std::int64_t first_id = 10'000;
    for (const std::int64_t count : {2000, 200, 20}) {
      const Ids ids = counting(--first_id, count, -3);
      Ids labels;
      for (const std::int64_t id : ids) labels.push_back(id % 4);
      index.add(own, normal(count, 12, count), {ids, labels});
      model.add(normal(count, 12, count), ids, labels);
    }
    const Ids removed = counting(9000, 100, 10);
    EXPECT_EQ(index.remove(own, removed), model.remove(removed));
    return index;
  }

  static Ids labels_for(std::int64_t count) {
    Ids labels = counting(0, count);
    for (std::int64_t& label : labels) label %= 5;
    return labels;
  }

  Model model{12, Metric::sqeuclidean};
  const Table& queries = normal(40, 12, 1);
};

TEST_P(Searches, TheRootIsTakenBeforeTheRadiusIsCompared) {
  const Table rows = table_of({{0, 2}, {6, 8}, {0, 7}});
  const Table origin = filled(1, 2, 0);
  const Index euclidean(context(), rows, {.metric = Metric::euclidean});
  EXPECT_TRUE(same(euclidean.range_search(context(), origin, 7), {{0, 2}, {2, 7}, {0, 2}}));
  EXPECT_TRUE(same(Index(context(), rows).range_search(context(), origin, 7), {{0, 1}, {4}, {0}}));
}

TEST_P(Searches, ANarrowFilterIsPadded) {
  const Index index(context(), Table(1000, 1, [](auto row, auto) { return row; }));
  EXPECT_EQ(search(context(), index, filled(1, 1, 0), 5, {.allow = Ids{999, 31, 64}}).ids,
            (Ids{31, 64, 999, -1, -1}));
  EXPECT_EQ(search(context(), index, filled(1, 1, 0), 2, {.allow = Ids{}}).ids, (Ids{-1, -1}));
  EXPECT_EQ(search(context(), index, filled(1, 1, 0), 2, {.deny = Ids{}}).ids, (Ids{0, 1}));
}

TEST_P(Searches, SegmentsAreMergedBeforeTheRoot) {
  // These squares differ in their last bit, and have the same root.
  const Table rows = table_of({{1, 0x1p-26}, {1, 0}}, ElementType::float64);
  Index index(context(), filled(20, 2, 9), {.metric = Metric::euclidean, .small_segment = 0},
              {.ids = counting(9, 20)});
  index.add(context(), rows.view().slice(0, 1), {.ids = Ids{0}});
  index.add(context(), filled(20, 2, 9));
  index.add(context(), rows.view().slice(1, 1), {.ids = Ids{1}});
  const Answer found = search(context(), index, filled(1, 2, 0), 2);
  EXPECT_EQ(found.ids, (Ids{1, 0}));
  EXPECT_EQ(found.distances, (Distances{1, 1}));
  EXPECT_EQ(index.range_search(context(), filled(1, 2, 0), 1).ids, (Ids{1, 0}));
}

TEST_P(Searches, AMinimumSimilarityIncludesItsBoundary) {
  const Index index(context(), table_of({{3, 4}, {4, 3}, {0, 1}, {-3, -4}}), {.metric = Metric::cosine});
  const auto ids_from = [&](double similarity) {
    return index.range_search(context(), table_of({{3, 4}}), index.radius_of_similarity(similarity)).ids;
  };
  EXPECT_EQ(ids_from(1), Ids{0});
  EXPECT_EQ(ids_from(0.96), (Ids{0, 1}));
  EXPECT_EQ(ids_from(0.8), (Ids{0, 1, 2}));
  EXPECT_EQ(ids_from(-1), (Ids{0, 1, 2, 3}));
  EXPECT_TRUE(throws<InvalidInput>([&] { ids_from(90); }, {"90", "-1 to 1"}));
}

TEST_P(Searches, BadArgumentsAreRefusedByName) {
  const Index plain(context(), normal(9, 12, 2));
  EXPECT_TRUE(
      throws<InvalidInput>([&] { (void)plain.radius_of_similarity(0.5); }, {"cosine", "sqeuclidean"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { (void)plain.range_search(context(), queries, NAN); }, {"radius"}));
  EXPECT_TRUE(
      throws<InvalidInput>([&] { (void)plain.range_search(context(), queries, -1); }, {"radius is -1"}));
  EXPECT_TRUE(throws<InvalidInput>([&] { search(context(), plain, queries, 1, {.labels = labels_for(40)}); },
                                   {"none"}));

  const Index index = worn_index(context());
  for (const std::int64_t count : {39, 41}) {
    const Ids labels = labels_for(count);
    TableSource source(queries, rows_a_read);
    AnswerSink sink(1);
    EXPECT_TRUE(throws<InvalidInput>([&] { search(context(), index, queries, 1, {.labels = labels}); },
                                     {"40 queries"}));
    EXPECT_TRUE(throws<InvalidInput>([&] { index.search(context(), source, 1, sink, {.labels = labels}); },
                                     {"40 queries"}));
  }
  Table bad = queries;
  bad.set(33, 2, INFINITY);
  TableSource for_nearest(bad, rows_a_read);
  TableSource for_range(bad, rows_a_read);
  AnswerSink sink(1);
  EXPECT_TRUE(throws<InvalidInput>([&] { index.search(context(), for_nearest, 1, sink); }, {"row 33 "}));
  EXPECT_TRUE(throws<InvalidInput>([&] { index.range_search(context(), for_range, 1, [](auto, auto&) {}); },
                                   {"row 33 "}));
  EXPECT_TRUE(throws<InvalidInput>([&] { search(context(), index, bad, 1, {.allow = Ids{}}); }, {"row 33 "}));
}

TEST_P(Searches, StreamsGiveTheSameResults) {
  const Index index = worn_index(context());
  const Ids denied = counting(9500, 300);
  const Ids labels = labels_for(40);
  const Filter filter{.deny = denied, .labels = labels};
  TableSource source(queries, rows_a_read);
  AnswerSink sink(6);
  index.search(context(), source, 6, sink, filter);
  EXPECT_TRUE(same(sink.answer, model.search(queries, 6, filter)));

  source = TableSource(queries, rows_a_read);
  RangeResults all;
  const auto append = [&](std::int64_t first_query, const RangeResults& batch) {
    EXPECT_EQ(first_query + 1, std::ssize(all.offsets));
    for (const std::int64_t end : std::span(batch.offsets).subspan(1))
      all.offsets.push_back(std::ssize(all.ids) + end);
    all.ids.insert(all.ids.end(), batch.ids.begin(), batch.ids.end());
    all.distances.insert(all.distances.end(), batch.distances.begin(), batch.distances.end());
  };
  index.range_search(context(), source, 12, append, filter);
  EXPECT_TRUE(same(all, model.range_search(queries, 12, filter)));
  EXPECT_GT(all.ids.size(), 200);
}

TEST_P(Searches, ALargeRangeComesInBatches) {
  const Index index(context(), Table(3000, 1, [](auto row, auto) { return row; }));
  const Table origins = filled(1500, 1, 0);
  int batches = 0;
  index.range_search(context(), origins, INFINITY, [&](auto, const RangeResults&) { ++batches; });
  EXPECT_GT(batches, 1);
  const RangeResults all = index.range_search(context(), origins, INFINITY);
  EXPECT_EQ(all.offsets, counting(0, 1501, 3000));
  EXPECT_EQ(Ids(all.ids.end() - 3000, all.ids.end()), counting(0, 3000));
}

TEST_P(Searches, StayWithinASmallBudget) {
  const std::size_t budget = device().is_cuda() ? 8U << 20U : 1U << 20U;
  const Context limited({.device = device(), .memory_budget = budget});
  const Index index = worn_index(limited);
  const Table& many = normal(700, 12, 3);
  const Ids allowed = counting(0, 300'000, 2);
  EXPECT_TRUE(same(search(limited, index, many, 150, {.allow = allowed}),
                   model.search(many, 150, {.allow = allowed})));
  EXPECT_TRUE(
      same(search(limited, index, many, 3, ElementType::float32), model.search(many, 3).in_float32()));
  EXPECT_TRUE(model.is_held_by(limited, index));
  EXPECT_LE(limited.peak_memory(device()), budget);
}

TEST_P(Searches, FindsEachNearPairOnce) {
  const Index index = worn_index(context());
  const Ids ids = model.ids();
  const RangeResults within = model.range_search(model.table(ids), 4);
  std::vector<std::tuple<std::int64_t, std::int64_t, double>> expected;
  for (std::size_t row = 0; row < ids.size(); ++row) {
    for (std::int64_t i = within.offsets[row]; i < within.offsets[row + 1]; ++i) {
      if (ids[row] < within.ids[i]) expected.emplace_back(ids[row], within.ids[i], within.distances[i]);
    }
  }
  decltype(expected) found;
  index.near_duplicates(context(), 4, [&](const Pairs& pairs) {
    for (std::size_t i = 0; i < pairs.lower.size(); ++i)
      found.emplace_back(pairs.lower[i], pairs.higher[i], pairs.distances[i]);
  });
  EXPECT_TRUE(found == expected);
  EXPECT_GT(found.size(), 100);
}

TEST_P(Searches, TheGraphLeavesOutARowsOwnId) {
  const Table rows = equal_pairs(6);
  const Index index(context(), rows, {}, {.ids = counting(100, 6, 10)});
  Answer graph(6, 1);
  index.search_self(context(), rows, graph.results());
  EXPECT_EQ(graph.ids, (Ids{110, 100, 130, 120, 150, 140}));
}

NEARCODE_ON_BOTH_DEVICES(Searches);

}  // namespace
}  // namespace nearcode::tests

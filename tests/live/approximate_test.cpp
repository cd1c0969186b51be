// Indexes with lists, a codec or both: what they find, and what they refuse.
#include "tests/live/approximate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace nearcode::tests {
namespace {

using Approximate = RouteTest;

Table line(std::int64_t rows) {
  return {rows, 1, [](auto row, auto) { return row; }};
}

Table rows_of(const Context& context, const Index& index) {
  std::vector<float> values(index.size() * index.dimension());
  index.get(context, index.ids(), values.data(), ElementType::float32);
  return {index.size(), index.dimension(),
          [&](auto row, auto column) { return values[row * index.dimension() + column]; }};
}

TEST_P(Approximate, NarrowFilter) {
  for (const IndexOptions& options : {approximate(16, nullptr), approximate(16, "pq1"), approximate(0, "sq8"),
                                      approximate(16, "pq1", Metric::sqeuclidean, false)}) {
    const Index index(context(), line(1000), options);
    EXPECT_EQ(search(context(), index, filled(1, 1, 0), 5, {.allow = Ids{31, 64, 999}}).ids,
              (Ids{31, 64, 999, -1, -1}));
    EXPECT_EQ(search(context(), index, filled(1, 1, 0), 2, {.allow = Ids{5000}}).ids, (Ids{-1, -1}));
  }
}

TEST_P(Approximate, ShortLists) {
  const Table centroids = table_of({{0, 0}, {100, 0}});
  const Table rows = table_of({{1, 0}, {2, 0}, {97, 0}, {98, 0}, {99, 0}});
  const Index index(context(), rows, {.lists = centroids.view()});
  const Answer found = search(context(), index, filled(1, 2, 0), 4, {}, {.probes = 1});
  EXPECT_EQ(found.ids, (Ids{0, 1, 2, 3}));
  EXPECT_EQ(found.distances, (Distances{1, 4, 97 * 97, 98 * 98}));
  // Only the queries that lack rows probe on.
  EXPECT_EQ(search(context(), index, table_of({{50.25, 0}, {0, 0}, {50.25, 0}}), 3, {}, {.probes = 1}).ids,
            (Ids{2, 3, 4, 0, 1, 2, 2, 3, 4}));
  EXPECT_EQ(search(context(), index, table_of({{49.875, 0}}), 2, {}, {.probes = 1}).ids, (Ids{1, 0}));
  EXPECT_EQ(search(context(), index, filled(1, 2, 0), 6, {}, {.probes = 1}).ids, (Ids{0, 1, 2, 3, 4, -1}));
}

TEST_P(Approximate, SearchingEverythingIsExact) {
  Random random(1);
  for (const Metric metric : all_metrics) {
    for (const IndexOptions& options : {approximate(9, nullptr, metric), approximate(9, "opq4x4", metric),
                                        approximate(0, "rq2x4", metric), approximate(5, "sq4", metric)}) {
      const Table& rows = normal(700, 13, 1, random.pick(all_types));
      const Table& queries = normal(20, 13, 2, random.pick(all_types));
      const Index index(context(), rows, options);
      EXPECT_TRUE(same(search(context(), index, queries, 12, {}, exhaustive(index)),
                       oracle(rows, queries, 12, metric)));
      Answer graph(700, 3);
      index.search_self(context(), rows, graph.results(), exhaustive(index));
      EXPECT_TRUE(same(graph, oracle_graph(rows, 3, metric)));
    }
  }
}

TEST_P(Approximate, TheAnswerIsExactWithinTheProbedLists) {
  const Table rows = clustered(3000, 8, 1);
  const Table queries = clustered(30, 8, 2);
  const Index index(context(), rows, approximate(20, nullptr));
  const std::vector<float> centroids = index.centroids();
  const Ids& of_rows = oracle(view_of(centroids, 8), rows, 1).ids;
  const Ids& of_queries = oracle(view_of(centroids, 8), queries, 1).ids;
  Model model(8, Metric::sqeuclidean);
  model.add(rows, {}, of_rows);
  EXPECT_TRUE(same(search(context(), index, queries, 5, {}, {.probes = 1}),
                   model.search(queries, 5, {.labels = of_queries})));
}

TEST_P(Approximate, WithoutRowsDistancesAreToTheDecodedOnes) {
  const Table rows = clustered(2500, 12, 1);
  const Table queries = clustered(20, 12, 2);
  for (const Metric metric : all_metrics) {
    for (const auto& [lists, codec] : {std::pair(7, "pq6x6"), {0, "sq4"}, {7, "opq6x6"}}) {
      SCOPED_TRACE(fmt::format("{}, {}", to_string(metric), codec));
      const Index index(context(), rows, approximate(lists, codec, metric, false));
      const Table decoded = rows_of(context(), index);
      const bool is_cosine = metric == Metric::cosine;
      const auto as_searched = [&](const Table& table) {
        return Table(table.rows(), 12, [&](auto row, auto column) {
          double squares = 0;
          for (int i = 0; i < 12; ++i) squares += table.at(row, i) * table.at(row, i);
          return table.at(row, column) / (is_cosine ? std::sqrt(squares) : 1);
        });
      };
      const Table originals = as_searched(rows);
      double error = 0;
      double size = 0;
      for (std::int64_t i = 0; i < 2500 * 12; ++i) {
        error += std::pow(decoded.at(i / 12, i % 12) - originals.at(i / 12, i % 12), 2);
        size += std::pow(originals.at(i / 12, i % 12), 2);
      }
      EXPECT_LT(error, 0.06 * size);

      const Answer found = search(context(), index, queries, 5, {}, exhaustive(index));
      const Answer& expected =
          oracle(decoded, as_searched(queries), 5, is_cosine ? Metric::sqeuclidean : metric);
      EXPECT_EQ(found.ids, expected.ids);
      for (std::size_t i = 0; i < found.ids.size(); ++i)
        EXPECT_NEAR(found.distances[i], expected.distances[i] / (is_cosine ? 2 : 1), 1e-4);
      // Keeping the rows changes nothing until they are used.
      const Index kept(context(), rows, approximate(lists, codec, metric));
      EXPECT_TRUE(same(search(context(), kept, queries, 5, {}, {exhaustive(kept).probes, 0}), found));
    }
  }
}

TEST_P(Approximate, NeitherBatchesNorSegmentsNorTheDeviceChangeAnAnswer) {
  const Table rows = clustered(3000, 10, 1);
  const Table queries = clustered(25, 10, 2);
  const Context& on_cpu = shared_context(Device::cpu());
  const Ids denied = counting(0, 1000, 3);
  Ids labels(3000);
  for (std::int64_t i = 0; i < 3000; ++i) labels[i] = i % 100 == 0 ? 2 : i % 2;
  const Ids wanted = {2, 0, 1, 1, 0, 9, 2, 0, 0, 1, 0, 1, 1, 0, 9, 2, 0, 0, 1, 0, 1, 1, 0, 2, 1};
  for (IndexOptions options : {approximate(150, nullptr), approximate(150, "opq5x4", Metric::cosine),
                               approximate(150, "pq5x4", Metric::inner_product, false)}) {
    const Index whole(context(), rows, options, {.labels = labels});
    const Index twin(on_cpu, rows, options, {.labels = labels});
    EXPECT_TRUE(whole.to_bytes(context()) == twin.to_bytes(on_cpu));

    const std::vector<float> centroids = whole.centroids();
    options.lists = view_of(centroids, 10);
    if (whole.codec()) options.codec = *whole.codec();
    options.small_segment = 0;
    Index pieces(context(), filled(0, 10, 0), options);
    for (const auto& [first, count] : {std::pair(300, 2700), {20, 280}, {0, 20}}) {
      pieces.add(context(), rows.view().slice(first, count),
                 {counting(first, count), Integers(&labels[first], count)});
    }
    const Probing probing{1, options.keep_rows && whole.codec() ? 45 : 0};
    for (const Filter& filter : {Filter(), {.deny = denied}, {.deny = denied, .labels = wanted}}) {
      const Answer found = search(context(), whole, queries, 30, filter, probing);
      EXPECT_TRUE(same(search(on_cpu, twin, queries, 30, filter, probing), found));
      EXPECT_TRUE(same(search(context(), pieces, queries, 30, filter, probing), found));
      for (std::int64_t query = 0; query < 25; ++query) {
        Filter own = filter;
        if (filter.labels) own.labels = Integers(&wanted[query], 1);
        const Ids ids = search(context(), whole, queries.view().slice(query, 1), 30, own, probing).ids;
        EXPECT_TRUE(std::equal(ids.begin(), ids.end(), found.ids.begin() + query * 30));
        const std::int64_t label = filter.labels ? wanted[query] : 0;
        EXPECT_EQ(std::ranges::count(ids, -1), label == 9 ? 30 : label == 2 ? 10 : 0);
      }
    }
  }
}

TEST_P(Approximate, FewRowsAndEqualRows) {
  const Table& few = normal(90, 25, 1);
  const Index small(context(), few, approximate(1024, "pq8"));
  EXPECT_EQ(small.lists(), 90);
  EXPECT_EQ(search(context(), small, few, 1).ids, counting(0, 90));
  for (const Metric metric : all_metrics) {
    for (const double value : {0, 3}) {
      const Index index(context(), filled(500, 4, value), approximate(8, "pq2", metric));
      EXPECT_EQ(index.tuning().recall, 1);
      EXPECT_EQ(search(context(), index, filled(1, 4, 1), 3).ids, counting(0, 3));
    }
  }
}

TEST_P(Approximate, ASmallBudgetChangesNothing) {
  const Table rows = clustered(20'000, 64, 1);
  const Table queries = clustered(3000, 64, 2);
  const Context small({.device = device(), .memory_budget = 12 << 20});
  for (const IndexOptions& options : {approximate(50, nullptr), approximate(50, "sq4", Metric::cosine)}) {
    const Index tight(small, rows, options);
    const Index roomy(context(), rows, options);
    EXPECT_EQ(tight.tuning(), roomy.tuning());
    EXPECT_TRUE(same(search(small, tight, queries, 10), search(context(), roomy, queries, 10)));
  }
  EXPECT_LE(small.peak_memory(device()), 12U << 20U);
}

TEST_P(Approximate, BadOptionsAreRefusedByName) {
  const Table& rows = normal(300, 6, 1);
  const auto refuses = [&](const Vectors& base, const IndexOptions& options, std::string_view phrase) {
    return throws<InvalidInput>([&] { const Index index(context(), base, options); }, {phrase});
  };
  EXPECT_TRUE(refuses(rows, approximate(4, nullptr, Metric::manhattan), "manhattan"));
  EXPECT_TRUE(
      refuses(normal(9, 6, 1, ElementType::uint8), approximate(0, "sq8", Metric::hamming), "hamming"));
  EXPECT_TRUE(refuses(rows, approximate(-4, nullptr), "lists is -4"));
  EXPECT_TRUE(refuses(filled(0, 6, 0), approximate(4, nullptr), "no rows to learn the lists"));
  EXPECT_TRUE(refuses(filled(0, 6, 0), approximate(0, "pq2"), "no rows to learn the codec"));
  EXPECT_TRUE(refuses(rows, {.lists = filled(2, 5, 0).view()}, "centroids have dimension 5"));
  EXPECT_TRUE(refuses(rows, {.lists = filled(0, 6, 0).view()}, "0 centroids"));
  EXPECT_TRUE(refuses(rows, {.lists = filled(2, 6, NAN).view()}, "row 0 of the centroids"));
  const Codec codec = train_codec(context(), rows, parse_codec("sq8"));
  EXPECT_TRUE(refuses(filled(9, 5, 0), {.codec = codec}, "codec has dimension 6"));
  EXPECT_TRUE(refuses(rows, {.lists = 4, .codec = codec}, "trained already"));
  EXPECT_TRUE(refuses(table_of({{3e38}, {-3e38}}),
                      {.lists = filled(1, 1, 3e38).view(), .codec = parse_codec("sq8")},
                      "difference from its centroid"));

  const auto searching = [&](const IndexOptions& options, const Probing& probing, std::string_view phrase) {
    const Index index(context(), rows, options);
    return throws<InvalidInput>([&] { search(context(), index, rows, 1, {}, probing); }, {phrase});
  };
  EXPECT_TRUE(searching({}, {.probes = 3}, "no lists"));
  EXPECT_TRUE(searching(approximate(0, "sq8"), {.probes = 3}, "no lists"));
  EXPECT_TRUE(searching(approximate(4, nullptr), {.probes = 0}, "probes is 0"));
  EXPECT_TRUE(searching(approximate(4, nullptr), {.rerank = 9}, "no codec"));
  EXPECT_TRUE(searching(approximate(4, "sq8"), {.rerank = -1}, "rerank is -1"));
  const IndexOptions without_rows = approximate(4, "sq8", Metric::sqeuclidean, false);
  EXPECT_TRUE(searching(without_rows, {.rerank = 9}, "not kept"));
  EXPECT_TRUE(throws<InvalidInput>(
      [&] { EXPECT_EQ(Index(context(), rows, without_rows).range_search(context(), rows, 1).ids, Ids()); },
      {"need the full rows"}));
}

TEST_P(Approximate, BadValuesAreRefusedByRow) {
  const Table& rows = normal(300, 6, 1);
  Table bad = rows;
  bad.set(211, 4, NAN);
  const Ids labels = counting(0, 300);
  const Ids reversed = counting(299, 300, -1);
  for (const IndexOptions& options : {approximate(4, nullptr), approximate(4, "opq2x3", Metric::cosine),
                                      approximate(0, "sq8", Metric::euclidean, false)}) {
    EXPECT_TRUE(
        throws<InvalidInput>([&] { const Index index(context(), bad, options); }, {"row 211 of the base"}));
    Index index(context(), rows, options, {.labels = labels});
    const std::string before = index.to_bytes(context());
    EXPECT_TRUE(throws<InvalidInput>([&] { index.add(context(), bad, {.labels = labels}); }, {"row 211 "}));
    EXPECT_TRUE(throws<InvalidInput>([&] { index.tune(context(), bad); }, {"row 211 of the queries"}));
    for (const Filter& filter : {Filter(), {.labels = reversed}}) {
      EXPECT_TRUE(throws<InvalidInput>([&] { search(context(), index, bad, 3, filter); },
                                       {"row 211 of the queries"}));
    }
    EXPECT_TRUE(index.to_bytes(context()) == before);
  }
}

TEST_P(Approximate, ARowThatDecodesBeyondFloat32IsRefused) {
  const Table centroid = table_of({{2.5e38}});
  for (const char* spec : {"pq1x1", "opq1x1", "rq1x1"}) {
    CodecParts parts{.spec = parse_codec(spec), .dimension = 1, .codebooks = {0, 1e38F}};
    if (parts.spec.kind == CodecKind::opq) parts.rotation = {1};
    Index index(context(), table_of({{2.6e38}}), {.lists = centroid.view(), .codec = Codec(parts)});
    EXPECT_TRUE(throws<InvalidInput>([&] { index.add(context(), table_of({{3.4e38}})); },
                                     {"decodes to a value beyond"}))
        << spec;
    EXPECT_EQ(search(context(), index, centroid, 2).ids, (Ids{0, -1})) << spec;
  }
}

TEST_P(Approximate, AQueryThatOverflowsWhenRotatedIsNotSaidToHoldNaN) {
  const auto half = static_cast<float>(std::sqrt(0.5));
  const Codec codec({.spec = parse_codec("opq1x1"),
                     .dimension = 2,
                     .codebooks = {0, 0, 1, 1},
                     .rotation = {half, half, -half, half}});
  const Index index(context(), normal(30, 2, 1), {.codec = codec}, {.labels = Ids(30, 0)});
  Table queries = table_of({{1, 2}, {3e38, 0}, {3e38, 3e38}});
  const Ids labels = {0, 1, 0};
  for (const Filter& filter : {Filter(), {.labels = labels}}) {
    EXPECT_TRUE(throws<InvalidInput>([&] { search(context(), index, queries, 1, filter); },
                                     {"row 2 of the queries is too long for opq"}));
  }
  std::vector<std::uint8_t> codes(3);
  const auto encode = [&] { codec.encode(context(), queries, {codes.data(), 3, 1}); };
  EXPECT_TRUE(throws<InvalidInput>(encode, {"row 2 of the vectors is too long for opq"}));

  queries.set(2, 1, INFINITY);
  EXPECT_TRUE(throws<InvalidInput>([&] { search(context(), index, queries, 1); },
                                   {"row 2 of the queries holds NaN"}));
  EXPECT_TRUE(throws<InvalidInput>(encode, {"row 2 of the vectors holds NaN"}));
}

NEARCODE_ON_BOTH_DEVICES(Approximate);

}  // namespace
}  // namespace nearcode::tests

// What add, remove and get promise, beyond giving the oracle's answers.
#include "engine/cuda/backend.hpp"
#include "engine/resources.hpp"
#include "tests/live/model.hpp"

namespace nearcode::tests {
namespace {

class Updates : public RouteTest {
 protected:
  /// The bytes that indexes hold.
  static std::size_t kept(const Context& own) {
    return (device().is_cuda() ? engine::cuda::device_pool(own, 0) : *own.resources().host_memory)
        .usage()
        .kept;
  }

  const Table& rows = normal(3000, 24, 1);
  const Table& more = normal(3, 24, 2);
  const Table& queries = normal(20, 24, 3);
};

TEST_P(Updates, IdsNeverShiftAndAutomaticOnesAreNeverReused) {
  Index index(context(), table_of({{0}, {1}, {2}}));
  EXPECT_EQ(index.remove(context(), Ids{0, 2, 2, 9, -1}), 2);
  EXPECT_EQ(index.add(context(), table_of({{3}, {4}})), 3);
  EXPECT_EQ(index.add(context(), table_of({{50}}), {.ids = Ids{50}}), 50);
  EXPECT_EQ(index.remove(context(), Ids{50}), 1);
  EXPECT_EQ(index.add(context(), table_of({{51}})), 51);
  EXPECT_EQ(index.add(context(), filled(0, 1, 0)), -1);
  EXPECT_EQ(search(context(), index, table_of({{0}}), 5).ids, (Ids{1, 3, 4, 51, -1}));
  EXPECT_TRUE(index.contains(51) && !index.contains(50) && !index.contains(INT64_MIN));

  index.add(context(), table_of({{0}}), {.ids = Ids{INT64_MAX}});
  EXPECT_EQ(search(context(), index, table_of({{0}}), 1).ids, Ids{INT64_MAX});
  EXPECT_TRUE(throws<InvalidInput>([&] { index.add(context(), table_of({{0}})); }, {"automatic ids"}));
}

TEST_P(Updates, ARefusedOneNamesTheCallersRowAndChangesNothing) {
  Index index(context(), normal(10, 24, 4));
  const std::string before = index.to_bytes(context());
  const auto is_refused = [&](const Vectors& added, const RowTags& tags, std::string_view phrase) {
    return throws<InvalidInput>([&] { index.add(context(), added, tags); }, {phrase});
  };
  Table bad = more;
  bad.set(1, 5, NAN);
  EXPECT_TRUE(is_refused(bad, {}, "row 1 of the new rows"));
  EXPECT_TRUE(is_refused(bad, {.ids = Ids{30, 40, 20}}, "row 1 "));
  EXPECT_TRUE(throws<InvalidInput>([&] {
    index.add(context(), bad, {.ids = Ids{1, 0, 2}}, IfPresent::replace);
  }));
  EXPECT_TRUE(is_refused(more, {.ids = Ids{30, 20, 30}}, "rows 0 and 2 both have id 30"));
  EXPECT_TRUE(is_refused(more, {.ids = Ids{30, -4, 31}}, "row 1 is -4"));
  EXPECT_TRUE(is_refused(more, {.ids = Ids{30, 31, 9}}, "row 2 is 9"));
  EXPECT_TRUE(is_refused(more, {.ids = Ids{30}}, "1 ids; expected 3"));
  EXPECT_TRUE(is_refused(more, {.labels = Ids{1, 2, 3}}, "labels"));
  EXPECT_TRUE(is_refused(normal(3, 25, 1), {}, "dimension 25"));
  EXPECT_TRUE(is_refused(more, {.ids = Integers(nullptr, 3)}, "null"));
  EXPECT_TRUE(index.to_bytes(context()) == before);
  EXPECT_TRUE(throws<InvalidInput>([&] { Index(context(), bad, {}, {.ids = Ids{5, 9, 1}}); }, {"row 1 "}));
}

TEST_P(Updates, ACancelledOneChangesNothing) {
  Index index(context(), rows);
  const std::string before = index.to_bytes(context());
  const Ids ids = counting(4000, 3000, -1);
  int allowed = 0;
  for (;; ++allowed) {
    std::atomic<int> polls = 0;
    const Context stoppable = context().with_cancellation([&] { return ++polls > allowed; });
    if (!throws<Cancelled>([&] { index.add(stoppable, rows, {.ids = ids}, IfPresent::replace); })) break;
    ASSERT_TRUE(index.to_bytes(context()) == before) << allowed << " polls";
  }
  EXPECT_GT(allowed, 1);
  EXPECT_EQ(index.size(), 4001);
}

TEST_P(Updates, RowsOfOtherTypesLoseNoValue) {
  Index index(context(), table_of({{255}}, ElementType::uint8));
  EXPECT_EQ(index.element_type(), ElementType::uint8);
  index.add(context(), table_of({{-128}}, ElementType::int8));
  EXPECT_EQ(index.element_type(), ElementType::float32);
  index.add(context(), table_of({{0.1}}, ElementType::float64));
  Distances values(4);
  index.get(context(), Ids{2, 0, 1, 2}, values.data(), ElementType::float64);
  EXPECT_EQ(values, (Distances{0.1, 255, -128, 0.1}));
  EXPECT_TRUE(throws<InvalidInput>([&] { index.get(context(), Ids{0}, values.data(), ElementType::float32); },
                                   {"float32", "float64"}));
  EXPECT_TRUE(throws<InvalidInput>(
      [&] {
        index.get(context(), Ids{0, 7}, values.data(), ElementType::float64);
      },
      {"id 7", "position 1"}));
}

TEST_P(Updates, AddedRowsMayHaveAnyStridesAndAreCopied) {
  const Table& storage = normal(40, 51, 5);
  Index index(context(), more, {.borrow = true});
  for (const Layout& layout : strided_layouts(storage)) {
    index.remove(context(), index.ids());
    index.add(context(), layout.view.slice(0, 7), {.ids = counting(0, 7)});
    index.add(context(), layout.view.slice(7, 13), {.ids = counting(7, 13)});
    EXPECT_TRUE(same(search(context(), index, queries, 20), oracle(layout.view, queries, 20))) << layout.name;
  }
  Table changing = more;
  index.remove(context(), index.ids());
  index.add(context(), changing, {.ids = counting(0, 3)});
  changing.set(0, 0, 1e6);
  EXPECT_TRUE(same(search(context(), index, queries, 3), oracle(more, queries, 3)));
}

TEST_P(Updates, ASnapshotGoesItsOwnWay) {
  Index index(context(), rows);
  Index snapshot = index.snapshot();
  index.remove(context(), counting(0, 2000));
  EXPECT_TRUE(same(search(context(), snapshot, queries, 5), oracle(rows, queries, 5)));
  snapshot.add(context(), more);
  EXPECT_EQ(index.size(), 1000);
}

TEST_P(Updates, SpaceIsReclaimedAndSegmentsStayFew) {
  const Context own({.device = device()});
  Index index(own, rows, {.small_segment = 0});
  const std::size_t at_first = kept(own);
  for (std::int64_t round = 0; round < 300; ++round) {
    index.add(own, rows.view().slice(round * 30 % 3000, 30));
    index.remove(own, counting(round * 30, 30));
    ASSERT_LT(kept(own), 2 * at_first + (device().is_cuda() ? 1 << 18 : 0)) << round;
    ASSERT_LE(search(own, index, queries.view().slice(0, 1), 3000).report.passes.back().queries, 4) << round;
  }
  index.remove(own, index.ids());
  EXPECT_LT(kept(own), at_first / 10);
}

TEST_P(Updates, RowsUnlikeTheOthersGetAFrameOfTheirOwn) {
  const auto far = [](const Table& table) {
    return Table(table.rows(), 24, [&](auto row, auto column) { return 1e4 + table.at(row, column); });
  };
  const Table& near = normal(12'000, 24, 6);
  const Table later = far(near);
  Index index(context(), normal(0, 24, 7));
  for (std::int64_t first = 0; first < 12'000; first += 1000) {
    index.add(context(), near.view().slice(first, 1000), {.ids = counting(20'000 + first, 1000)});
    index.add(context(), later.view().slice(first, 1000), {.ids = counting(first, 1000)});
  }
  const Answer found = search(context(), index, far(queries), 10);
  EXPECT_TRUE(same(found, oracle(later, far(queries), 10)));
  for (const SearchReport& report : {found.report, search(context(), index, queries, 10).report}) {
    EXPECT_LE(report.passes.front().queries, 4 * queries.rows());
    EXPECT_LT(report.passes.back().precision, Precision::float32) << describe(report);
  }
}

TEST_P(Updates, ManyKindsOfRowsStillMakeFewSegments) {
  Model model(24, Metric::sqeuclidean);
  Index index(context(), normal(0, 24, 7));
  for (int kind = 0; kind < 30; ++kind) {
    const Table cluster(520, 24, [&](auto row, auto column) { return 100 * kind + rows.at(row, column); });
    index.add(context(), cluster);
    model.add(cluster);
  }
  const Answer found = search(context(), index, queries, 600);
  EXPECT_TRUE(same(found, model.search(queries, 600)));
  for (const PassReport& pass : found.report.passes) EXPECT_LE(pass.queries, 10 * queries.rows());
}

NEARCODE_ON_BOTH_DEVICES(Updates);

}  // namespace
}  // namespace nearcode::tests

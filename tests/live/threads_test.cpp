// Readers and writers at once. Run these under ThreadSanitizer too.
#include <atomic>
#include <future>
#include <thread>

#include "tests/live/model.hpp"
#include "tests/support/fork.hpp"

namespace nearcode::tests {
namespace {

using Threads = RouteTest;

constexpr std::int64_t marked = 8;

Table generation(std::int64_t number) { return filled(marked, 4, static_cast<double>(number)); }

// One update moves all the marked rows at once, so a reader must find them all at one distance.
TEST_P(Threads, ReadersSeeEachUpdateWhollyOrNotAtAll) {
  const Context own({.device = device(), .threads = 3});
  const Ids ids = counting(0, marked, 2);
  const Ids ones(marked, 1);
  Index index(own, generation(0), {.small_segment = 0}, {ids, ones});
  const Table origin = filled(1, 4, 0);
  std::atomic<int> writers = 2;
  std::atomic<int> reads = 0;

  const auto read = [&](int way) {
    for (double latest = 0; writers > 0; ++reads) {
      Distances found;
      if (way == 0) found = search(own, index, origin, marked).distances;
      if (way == 1) found = search(own, index, origin, marked, {.allow = ids, .labels = Ids{1}}).distances;
      if (way == 2) found = index.range_search(own, origin, 1e8).distances;
      if (way == 3)
        found = search(own, Index::from_bytes(own, index.to_bytes(own)), origin, marked).distances;
      ASSERT_EQ(found, Distances(marked, found.at(0)));
      ASSERT_GE(found[0], latest);
      latest = found[0];
    }
  };
  const auto keep_pace = [&](int round) {
    while (reads < round && !HasFailure()) std::this_thread::yield();
  };
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int way = 0; way < 4; ++way) threads.emplace_back(read, way);
  threads.emplace_back([&] {
    for (int round = 1; round <= 150; keep_pace(round++))
      index.add(own, generation(round), {ids, ones}, IfPresent::replace);
    --writers;
  });
  threads.emplace_back([&] {
    for (int round = 1; round <= 150; keep_pace(round++)) {
      const std::int64_t first = index.add(own, filled(40, 4, 1e6), {.labels = Ids(40, 0)});
      EXPECT_EQ(index.remove(own, counting(first, 20, 2)), 20);
    }
    --writers;
  });
  threads.clear();
  EXPECT_EQ(index.size(), marked + 150 * 20);
}

TEST_P(Threads, ASearchDoesNotWaitForARebuild) {
  const Table& rows = normal(2000, 16, 1);
  const Table& queries = normal(5, 16, 2);
  Index index(context(), rows);
  int searches = 0;
  const Context pausing = context().with_cancellation([&] {
    const Answer found =
        std::async(std::launch::async, [&] { return search(context(), index, queries, 3); }).get();
    EXPECT_TRUE(same(found, oracle(rows, queries, 3)));
    return ++searches < 0;
  });
  index.add(pausing, normal(3000, 16, 3));
  EXPECT_GT(searches, 1);
}

NEARCODE_ON_BOTH_DEVICES(Threads);

TEST(Fork, AChildCanUpdateWhileItsParentWasDoingSo) {
  const Context context({.device = Device::cpu()});
  Index index(context, normal(100, 16, 1));
  const Context forking = context.with_cancellation([&] {
    expect_in_forked_child([&] { return index.add(context, normal(100, 16, 1)) == 100; });
    return true;
  });
  EXPECT_TRUE(throws<Cancelled>([&] { index.add(forking, normal(100, 16, 1)); }));
}

}  // namespace
}  // namespace nearcode::tests

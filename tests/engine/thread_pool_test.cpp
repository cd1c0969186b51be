#include "engine/thread_pool.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/support/errors.hpp"
#include "tests/support/fork.hpp"

namespace nearcode::tests {
namespace {

using engine::ThreadPool;

/// Whether a loop runs each index once, and never gives one worker two tasks at a time.
bool runs_each_once(ThreadPool& pool, std::int64_t count) {
  std::vector<int> runs(count);
  std::vector<std::atomic<int>> busy(pool.threads());
  pool.for_each(count, [&](std::int64_t index, int worker) {
    runs.at(index) += ++busy.at(worker);
    if (index % 8 == 0) std::this_thread::yield();
    --busy.at(worker);
  });
  return std::ranges::count(runs, 1) == count;
}

/// Returns only if all of the pool's threads work at once.
void meet(ThreadPool& pool) {
  std::latch everyone(pool.threads());
  pool.for_each(pool.threads(), [&](std::int64_t, int) { everyone.arrive_and_wait(); });
}

TEST(ThreadPool, RunsEachIndexOnce) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (const std::int64_t count : {0, 1, 2, 500}) EXPECT_TRUE(runs_each_once(pool, count)) << threads;
  }
}

TEST(ThreadPool, OneThreadIsTheCallerInOrder) {
  std::vector<std::int64_t> order;
  const std::thread::id caller = std::this_thread::get_id();
  ThreadPool(1).for_each(4, [&](std::int64_t index, int) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    order.push_back(index);
  });
  EXPECT_EQ(order, (std::vector<std::int64_t>{0, 1, 2, 3}));
}

TEST(ThreadPool, ServesManyCallersAtOnce) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers(6);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 60; ++round) ASSERT_TRUE(runs_each_once(pool, round));
    });
  }
}

TEST(ThreadPool, ATaskMayRunALoop) {
  ThreadPool pool(3);
  std::atomic<int> right = 0;
  pool.for_each(8, [&](std::int64_t, int) { right += runs_each_once(pool, 20) ? 1 : 0; });
  EXPECT_EQ(right, 8);
}

TEST(ThreadPool, AnExceptionEndsTheLoopAndReachesTheCaller) {
  ThreadPool pool(4);
  const auto task = [](std::int64_t index, int) {
    if (index == 100) throw std::range_error("task 100");
  };
  EXPECT_TRUE(throws<std::range_error>([&] { pool.for_each(std::int64_t{1} << 60U, task); }, {"task 100"}));
  EXPECT_TRUE(runs_each_once(pool, 100));
}

TEST(ThreadPool, HasAllItsThreadsBeforeAndAfterFork) {
  auto used = std::make_unique<ThreadPool>(4);
  auto dropped = std::make_unique<ThreadPool>(4);
  meet(*used);
  meet(*dropped);
  expect_in_forked_child([&] {
    dropped.reset();
    meet(*used);
    const bool works = runs_each_once(*used, 100);
    used.reset();
    return works;
  });
}

}  // namespace
}  // namespace nearcode::tests

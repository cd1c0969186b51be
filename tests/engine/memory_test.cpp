#include "engine/memory.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <latch>
#include <thread>

#include "tests/support/errors.hpp"
#include "tests/support/fork.hpp"
#include "tests/support/random.hpp"

namespace nearcode::tests {
namespace {

using engine::Block;
using engine::MemoryPool;

/// Host memory of a limited size. The pool calls it under its own lock.
struct CountingAllocator : Allocator {
  void* allocate(std::size_t bytes, int ordinal) override {
    if (bytes > limit - held) return nullptr;
    if (on_allocate) on_allocate();
    ++calls;
    held += bytes;
    peak = std::max(peak, held);
    return host->allocate(bytes, ordinal);
  }

  void release(void* memory, std::size_t bytes, int ordinal) noexcept override {
    held -= bytes;
    host->release(memory, bytes, ordinal);
  }

  std::shared_ptr<Allocator> host = engine::host_allocator();
  std::size_t limit = SIZE_MAX;
  std::size_t held = 0;
  std::size_t peak = 0;
  int calls = 0;
  std::function<void()> on_allocate;
};

class Memory : public testing::Test {
 public:
  void TearDown() override {
    EXPECT_LE(allocator->peak, 1000);
    pool.reset();
    EXPECT_EQ(allocator->held, 0);
  }

  std::shared_ptr<CountingAllocator> allocator = std::make_shared<CountingAllocator>();
  std::shared_ptr<MemoryPool> pool = std::make_shared<MemoryPool>(allocator, 0, 1000, "test memory");
};

TEST_F(Memory, ABlockIsAlignedAndOutlivesItsPoolsOwner) {
  Block block = pool->allocate(1000, "rows");
  pool.reset();
  const Block moved = std::move(block);
  EXPECT_EQ(moved.size(), 1000);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(moved.data()) % 256, 0);
  EXPECT_EQ(allocator->held, 1000);
}

TEST_F(Memory, ARefusalSaysHowMuchIsNeededInAll) {
  const Block index = pool->allocate(600, "rows");
  EXPECT_TRUE(
      throws<OutOfMemory>([&] { pool->allocate(401, "codes"); },
                          {"budget of 1000 bytes", "codes needs 401 bytes", "test memory", "1001 bytes"}));
  EXPECT_TRUE(throws<OutOfMemory>([&] { pool->borrow(500, 900); }, {"needs 500 bytes", "1100 bytes"}));
  EXPECT_TRUE(throws<OutOfMemory>([&] { pool->require(401, "codes"); }, {"1001 bytes"}));
  EXPECT_NO_THROW(pool->require(400, "codes"));
}

TEST_F(Memory, ScratchIsWhatIsWantedOrAShareOfWhatIsLeft) {
  const Block index = pool->allocate(400, "rows");
  EXPECT_EQ(pool->borrow(10, 50).size(), 50);
  EXPECT_EQ(pool->borrow(10, 5000, 3).size(), 200);
  EXPECT_EQ(pool->borrow(300, 5000, 3).size(), 300);
  EXPECT_EQ(pool->borrow(10, 5000).size(), 600);
  EXPECT_EQ(pool->peak(), 1000);
}

TEST_F(Memory, ScratchIsKeptForTheNextSearchButGivesWayToAnIndex) {
  for (const std::size_t wanted : {800, 800, 100}) EXPECT_EQ(pool->borrow(10, wanted).size(), 800);
  EXPECT_EQ(allocator->calls, 1);
  const Block index = pool->allocate(900, "rows");
  EXPECT_EQ(allocator->held, 900);
}

TEST_F(Memory, ScratchShrinksToWhatTheDeviceHas) {
  allocator->limit = 300;
  EXPECT_EQ(pool->borrow(10, 1000).size(), 250);
  EXPECT_TRUE(throws<OutOfMemory>([&] { pool->borrow(301, 1000); }, {"301 bytes", "not free"}));
  EXPECT_TRUE(
      throws<OutOfMemory>([&] { pool->allocate(301, "rows"); }, {"rows needs 301 bytes", "not free"}));
}

TEST_F(Memory, ASearchWaitsForScratchThatAnotherHolds) {
  Block first = pool->borrow(700, 700);
  auto second = std::async(std::launch::async, [&] { return pool->borrow(700, 700).size(); });
  EXPECT_EQ(second.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  first = {};
  EXPECT_EQ(second.get(), 700);
}

TEST_F(Memory, AnIndexMayWaitForScratchAndGoesAheadOfNewSearches) {
  Block held = pool->borrow(700, 700);
  EXPECT_TRUE(throws<OutOfMemory>([&] { pool->allocate(400, "codes"); }, {"1100 bytes"}));
  EXPECT_TRUE(throws<OutOfMemory>([&] { pool->await_and_allocate(1001, "rows"); }, {"1001 bytes"}));
  auto index = std::async(std::launch::async, [&] { return pool->await_and_allocate(400, "rows"); });
  // Searches get the 300 bytes that are left until the index has begun to wait.
  std::future<std::size_t> later;
  do {
    later = std::async(std::launch::async, [&] { return pool->borrow(10, 1000).size(); });
  } while (later.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready);
  held = {};
  EXPECT_EQ(index.get().size(), 400);
  EXPECT_GE(later.get(), 10);
}

TEST_F(Memory, AnUnlimitedPoolRefusesInsteadOfWaitingForItsCaller) {
  allocator->limit = 300;
  pool = std::make_shared<MemoryPool>(allocator, 0, MemoryPool::unlimited, "test memory");
  const Block queries = pool->borrow(200, 200);
  EXPECT_TRUE(throws<OutOfMemory>([&] { pool->borrow(200, 200); }, {"200 bytes", "not free"}));
}

TEST_F(Memory, AForkedChildInheritsNeitherTheLockNorTheLoans) {
  Block index = pool->allocate(100, "rows");
  const Block loan = pool->borrow(700, 700);
  std::latch is_locked(1);
  std::latch may_go_on(1);
  allocator->on_allocate = [&] {
    is_locked.count_down();
    may_go_on.wait();
  };
  const std::jthread other([&] { pool->borrow(100, 100); });
  is_locked.wait();
  expect_in_forked_child([&] {
    allocator->on_allocate = {};
    index = {};
    return pool->borrow(700, 700).size() == 700;
  });
  may_go_on.count_down();
}

TEST_F(Memory, ManyBorrowersStayWithinTheBudgetAndApart) {
  std::vector<std::jthread> threads(6);
  for (std::size_t thread = 0; thread < threads.size(); ++thread) {
    threads[thread] = std::jthread([&, thread] {
      Random random(thread);
      const auto mark = static_cast<std::byte>(thread);
      for (int round = 0; round < 200; ++round) {
        const std::size_t least = 1 + random.below(600);
        const std::size_t wanted = least + random.below(600);
        const Block block = pool->borrow(least, wanted, random.pick({1, 3}));
        ASSERT_GE(block.size(), least);
        std::fill_n(block.data(), block.size(), mark);
        std::this_thread::yield();
        ASSERT_EQ(std::count(block.data(), block.data() + block.size(), mark), block.size());
      }
    });
  }
  threads.clear();
  EXPECT_EQ(pool->peak(), allocator->peak);
}

TEST(Carver, MeasuresAndCutsTheSameLayout) {
  std::vector<std::byte> memory(1024);
  for (std::byte* base : {static_cast<std::byte*>(nullptr), memory.data()}) {
    engine::Carver carver(base);
    EXPECT_EQ(carver.take<std::byte>(1), base);
    const auto* second = reinterpret_cast<std::byte*>(carver.take<double>(33));
    EXPECT_EQ(second, base == nullptr ? nullptr : base + 256);
    EXPECT_EQ(carver.used(), 768);
  }
}

TEST(MostThatFit, FindsTheLargestCount) {
  const auto bytes_for = [](std::int64_t count) { return 100 + 10 * static_cast<std::size_t>(count); };
  EXPECT_EQ(engine::most_that_fit(50, 109, bytes_for), 0);
  EXPECT_EQ(engine::most_that_fit(50, 110, bytes_for), 1);
  EXPECT_EQ(engine::most_that_fit(50, 599, bytes_for), 49);
  EXPECT_EQ(engine::most_that_fit(50, 9999, bytes_for), 50);
}

TEST(Recycling, ServesAnArrayThatKeepsGrowing) {
  const auto allocator = std::make_shared<CountingAllocator>();
  const auto pool = std::make_shared<MemoryPool>(allocator, 0, MemoryPool::unlimited, "test memory", true);
  {
    std::vector<Block> stale;
    stale.reserve(100);
    for (int i = 0; i < 100; ++i) stale.push_back(pool->allocate(256, "a test"));
  }
  EXPECT_EQ(allocator->held, 64 * 256);
  allocator->calls = 0;
  Block array;
  for (std::size_t bytes = 100'000; bytes < 200'000; bytes += 1000) array = pool->allocate(bytes, "a test");
  EXPECT_LE(allocator->calls, 10);
}

}  // namespace
}  // namespace nearcode::tests

// Makes each of a call's small allocations fail in turn.
#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/support/routes.hpp"

namespace {

/// The allocation that finds it at 0 fails.
std::atomic<std::int64_t> allocations_left = -1;

}  // namespace

void* operator new(std::size_t bytes) {
  void* memory = allocations_left-- == 0 ? nullptr : std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace nearcode::tests {
namespace {

TEST(FailedAllocation, GivesOutOfMemoryOrTheRightAnswer) {
  const Table& rows = normal(2000, 16, 1);
  const Table& queries = normal(40, 16, 2);
  const Answer& expected = oracle(rows, queries, 5);
  int refusals = 0;
  bool has_failed = true;
  for (int allowed = 0; has_failed; ++allowed) {
    const Context context({.device = Device::cpu(), .threads = 3});
    Answer found(queries.rows(), 5);
    try {
      allocations_left = allowed;
      Index(context, rows).search(context, queries, found.results());
      has_failed = allocations_left.exchange(-1) < 0;
      EXPECT_TRUE(same(found, expected)) << allowed << " allocations";
    } catch (const OutOfMemory&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 0);
}

TEST(FailedAllocation, LeavesAnUpdateWholeOrUndone) {
  const Context context({.device = Device::cpu(), .threads = 1});
  const Index first(context, normal(40, 16, 1));
  const Table& rows = normal(3, 16, 2);
  const Ids ids = {50, 7, 45};
  const Ids removed = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  const std::function<void(Index&)> updates[] = {
      [&](Index& index) { index.add(context, rows, {.ids = ids}, IfPresent::replace); },
      [&](Index& index) { index.remove(context, removed); }};
  for (const auto& update : updates) {
    Index updated = first.snapshot();
    update(updated);
    int refusals = 0;
    bool has_failed = true;
    for (int allowed = 0; has_failed; ++allowed) {
      Index index = first.snapshot();
      const Index* expected = &updated;
      try {
        allocations_left = allowed;
        update(index);
      } catch (const OutOfMemory&) {
        expected = &first;
        ++refusals;
      }
      has_failed = allocations_left.exchange(-1) < 0;
      EXPECT_TRUE(index.to_bytes(context) == expected->to_bytes(context)) << allowed << " allocations";
    }
    EXPECT_GT(refusals, 0);
  }
}

}  // namespace
}  // namespace nearcode::tests

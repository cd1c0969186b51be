#include "engine/lanes.hpp"

#include <gtest/gtest.h>
#include <pthread.h>

#include <array>
#include <chrono>
#include <latch>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/support/errors.hpp"
#include "tests/support/fork.hpp"

namespace nearcode::tests {
namespace {

using Hook = std::function<void(int batch)>;

void nothing(int /*batch*/) {}

Hook failing_at(int failing) {
  return [failing](int batch) {
    if (batch == failing) throw std::range_error("batch " + std::to_string(batch));
  };
}

class Lanes : public testing::Test {
 public:
  /// Takes `count` numbered batches through three lanes.
  void run(int count, const Hook& on_read, const Hook& on_work, const Hook& on_write) {
    std::array<int, 3> batches = {};
    const auto read = [&](int lane) {
      batches.at(lane) = reads++;
      on_read(batches.at(lane));
      return batches.at(lane) < count;
    };
    const auto work = [&](int lane) {
      // Later batches tend to finish first.
      std::this_thread::sleep_for(std::chrono::microseconds(300 - 100 * (batches.at(lane) % 3)));
      on_work(batches.at(lane));
    };
    const auto write = [&](int lane) {
      on_write(batches.at(lane));
      written.push_back(batches.at(lane));
    };
    engine::run_lanes(3, {read, work, write});
  }

  void expect_failure_at(int batch, const Hook& on_read, const Hook& on_work, const Hook& on_write) {
    EXPECT_TRUE(throws<std::range_error>([&] { run(1000, on_read, on_work, on_write); },
                                         {"batch " + std::to_string(batch)}));
    EXPECT_EQ(written, first(batch));
    EXPECT_LE(reads, batch + 3);
  }

  static std::vector<int> first(int count) {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  int reads = 0;
  std::vector<int> written;
};

TEST_F(Lanes, WriteInTheOrderOfReadingAndStopAtTheEnd) {
  run(50, nothing, nothing, nothing);
  EXPECT_EQ(written, first(50));
  EXPECT_EQ(reads, 51);
}

TEST_F(Lanes, MayHaveNoBatches) {
  run(0, nothing, failing_at(0), failing_at(0));
  EXPECT_EQ(reads, 1);
}

TEST_F(Lanes, WorkSideBySide) {
  std::latch all_three(3);
  run(
      3, nothing, [&](int) { all_three.arrive_and_wait(); }, nothing);
  EXPECT_EQ(written, first(3));
}

TEST_F(Lanes, MakeDoWithTheCallerIfNoThreadCanStart) {
  expect_in_forked_child([&] {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, std::size_t{1} << 60U);
    if (pthread_setattr_default_np(&attributes) != 0) return false;
    run(5, nothing, nothing, nothing);
    return written == first(5);
  });
}

TEST_F(Lanes, KeepTheBatchesBeforeAFailedRead) { expect_failure_at(7, failing_at(7), nothing, nothing); }
TEST_F(Lanes, KeepTheBatchesBeforeFailedWork) { expect_failure_at(7, nothing, failing_at(7), nothing); }
TEST_F(Lanes, KeepTheBatchesBeforeAFailedWrite) { expect_failure_at(7, nothing, nothing, failing_at(7)); }

TEST_F(Lanes, RethrowTheEarliestBatchsExceptionEvenIfItComesLast) {
  std::latch later_has_failed(1);
  const auto work = [&](int batch) {
    if (batch == 7) later_has_failed.wait();
    if (batch == 8) later_has_failed.count_down();
    failing_at(7)(batch);
    failing_at(8)(batch);
  };
  expect_failure_at(7, nothing, work, nothing);
}

}  // namespace
}  // namespace nearcode::tests

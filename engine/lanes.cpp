#include "engine/lanes.hpp"

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace nearcode::engine {
namespace {

template <class Step>
std::exception_ptr attempt(Step step) {
  try {
    step();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

class Lanes {
 public:
  explicit Lanes(const LaneSteps& steps) : steps_(steps) {}

  void run(int lane) {
    for (;;) {
      std::unique_lock reading(read_mutex_);
      if (ended_) return;
      const std::int64_t batch = batches_read_++;
      bool has_batch = false;
      std::exception_ptr error = attempt([&] { has_batch = steps_.read(lane); });
      if (!has_batch) ended_ = true;
      reading.unlock();

      if (has_batch) error = attempt([&] { steps_.work(lane); });
      if (error) ended_ = true;

      std::unique_lock writing(write_mutex_);
      turn_.wait(writing, [&] { return batches_written_ == batch; });
      if (has_batch && !error && !error_) error = attempt([&] { steps_.write(lane); });
      if (error && !error_) error_ = error;
      if (error_) ended_ = true;
      ++batches_written_;
      turn_.notify_all();
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  const LaneSteps& steps_;
  std::atomic<bool> ended_ = false;
  std::mutex read_mutex_;
  std::int64_t batches_read_ = 0;
  std::mutex write_mutex_;
  std::condition_variable turn_;
  std::int64_t batches_written_ = 0;
  std::exception_ptr error_;
};

}  // namespace

void run_lanes(int lanes, const LaneSteps& steps) {
  Lanes shared(steps);
  {
    std::vector<std::jthread> others;
    try {
      for (int lane = 1; lane < lanes; ++lane) others.emplace_back([&shared, lane] { shared.run(lane); });
    } catch (const std::exception&) {
      // The system allows no more threads. Any number of lanes gets through all the batches.
    }
    shared.run(0);
  }
  shared.rethrow();
}

}  // namespace nearcode::engine

#include "engine/thread_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace nearcode::engine {
namespace {

/// The stages of a search follow each other within microseconds, less than waking a thread takes.
template <class Condition>
void spin_briefly(Condition done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (!done() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

/// Keys and bounds assume rounding to nearest with subnormal numbers. Some libraries turn those off.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    fegetmode(&callers_);
    fesetmode(FE_DFL_MODE);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { fesetmode(&callers_); }

 private:
  femode_t callers_ = {};
};

struct Loop {
  const ThreadPool::Task& task;
  std::int64_t count;
  std::atomic<std::int64_t> next = 0;
  std::atomic<int> helpers = 0;
  std::atomic_flag failed = {};
  std::exception_ptr error = {};

  void run(int worker) {
    const DefaultArithmetic arithmetic;
    try {
      for (std::int64_t index = next++; index < count; index = next++) task(index, worker);
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) error = std::current_exception();
    }
  }
};

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

class ThreadPool::Crew {
 public:
  explicit Crew(int threads) {
    try {
      for (int worker = 1; worker < threads; ++worker)
        workers_.emplace_back([this, worker] { serve(worker); });
    } catch (const std::exception&) {
      // The system allows no more threads. Callers work on their own loops, so fewer will do.
    }
  }

  ~Crew() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    work_posted_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  void run(Loop& loop) {
    std::unique_lock lock(mutex_);
    loops_.push_back(&loop);
    has_loops_ = true;
    lock.unlock();
    work_posted_.notify_all();
    loop.run(0);
    lock.lock();
    withdraw(loop);
    lock.unlock();
    spin_briefly([&] { return loop.helpers == 0; });
    lock.lock();
    helper_left_.wait(lock, [&] { return loop.helpers == 0; });
  }

 private:
  void withdraw(Loop& loop) {
    std::erase(loops_, &loop);
    has_loops_ = !loops_.empty();
  }

  void serve(int worker) {
    for (;;) {
      std::unique_lock lock(mutex_);
      work_posted_.wait(lock, [&] { return stopping_ || has_loops_; });
      if (stopping_) return;
      Loop& loop = *loops_.front();
      ++loop.helpers;
      lock.unlock();
      loop.run(worker);
      lock.lock();
      withdraw(loop);
      if (--loop.helpers == 0) helper_left_.notify_all();
      lock.unlock();
      spin_briefly([&] { return has_loops_.load(); });
    }
  }

  std::mutex mutex_;
  std::condition_variable work_posted_;
  std::condition_variable helper_left_;
  std::vector<Loop*> loops_;
  std::atomic<bool> has_loops_ = false;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {}
ThreadPool::~ThreadPool() = default;

void ThreadPool::for_each(std::int64_t count, const Task& task) {
  Loop loop{task, count};
  if (count > 1 && threads_ > 1) {
    crew_.get(threads_).run(loop);
  } else {
    loop.run(0);
  }
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace nearcode::engine

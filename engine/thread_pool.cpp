#include "engine/thread_pool.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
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

struct Loop {
  const ThreadPool::Task& task;
  std::int64_t count;
  std::atomic<std::int64_t> next = 0;
  std::atomic<int> helpers = 0;
  std::atomic_flag failed = {};
  std::exception_ptr error = {};

  void run(int worker) {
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
    } catch (const std::system_error&) {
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

  [[nodiscard]] bool is_in_this_process() const { return process_ == getpid(); }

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

  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable work_posted_;
  std::condition_variable helper_left_;
  std::vector<Loop*> loops_;
  std::atomic<bool> has_loops_ = false;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

// A crew inherited through fork has no threads and may hold locks, so it is abandoned, never destroyed.
ThreadPool::~ThreadPool() {
  Crew* crew = crew_;
  if (crew != nullptr && crew->is_in_this_process()) delete crew;
}

ThreadPool::Crew& ThreadPool::crew() {
  Crew* current = crew_;
  if (current != nullptr && current->is_in_this_process()) return *current;
  auto fresh = std::make_unique<Crew>(threads_);
  return crew_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

void ThreadPool::for_each(std::int64_t count, const Task& task) {
  Loop loop{task, count};
  if (count > 1 && threads_ > 1) {
    crew().run(loop);
  } else {
    loop.run(0);
  }
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace nearcode::engine

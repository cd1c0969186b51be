// State that a forked child must not inherit, because the threads that held its locks are gone.
#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

namespace nearcode::engine {

/// The forks that lie between this process and the one that loaded the library. Reading it takes no system
/// call, which would show in a small search.
inline std::atomic<int> fork_depth = 0;
inline const bool counts_forks = pthread_atfork(nullptr, nullptr, [] { ++fork_depth; }) == 0;

/// One `State` for each process, made at first use. An inherited one is abandoned, never destroyed.
template <class State>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (find() != nullptr) delete holder_.load();
  }

  /// Null if this process has not made one.
  [[nodiscard]] State* find() const {
    Holder* holder = holder_;
    return is_own(holder) ? &holder->state : nullptr;
  }

  template <class... Arguments>
  State& get(const Arguments&... arguments) {
    Holder* current = holder_;
    if (is_own(current)) return current->state;
    auto fresh = std::make_unique<Holder>(arguments...);
    return holder_.compare_exchange_strong(current, fresh.get()) ? fresh.release()->state : current->state;
  }

 private:
  struct Holder {
    template <class... Arguments>
    explicit Holder(const Arguments&... arguments) : state(arguments...) {}

    const int depth = fork_depth;
    State state;
  };

  static bool is_own(const Holder* holder) { return holder != nullptr && holder->depth == fork_depth; }

  std::atomic<Holder*> holder_ = nullptr;
};

}  // namespace nearcode::engine

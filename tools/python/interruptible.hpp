// Runs a call of the library without the GIL, and stops it when a signal handler raises.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include "nearcode/context.hpp"

namespace nearcode::python {

class SignalWatch {
 public:
  /// Python runs handlers only on a thread of its own, so the library's other threads just read the flag.
  bool should_stop() {
    if (!raised_ && std::this_thread::get_id() == caller_ && Clock::now() >= next_look_) {
      const nanobind::gil_scoped_acquire gil;
      raised_ = PyErr_CheckSignals() != 0;
      next_look_ = Clock::now() + interval;
    }
    return raised_;
  }

  /// The handler's exception is then pending on the calling thread.
  [[nodiscard]] bool raised() const { return raised_; }

 private:
  using Clock = std::chrono::steady_clock;
  /// Taking the GIL from a busy thread costs 5 ms, so short calls never do.
  static constexpr std::chrono::milliseconds interval{100};

  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_look_ = Clock::now() + interval;
  std::atomic<bool> raised_ = false;
};

/// Returns `call(context)`, with the context ordered on the CUDA stream whose handle is `stream`.
template <class Call>
auto run_interruptibly(const Context& context, std::uintptr_t stream, Call call) {
  SignalWatch watch;
  try {
    const nanobind::gil_scoped_release no_gil;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): frameworks give their streams as integers
    return call(context.with_stream(reinterpret_cast<CUstream_st*>(stream)).with_cancellation([&watch] {
      return watch.should_stop();
    }));
  } catch (const Error&) {
    if (watch.raised()) throw nanobind::python_error();
    throw;
  }
}

}  // namespace nearcode::python

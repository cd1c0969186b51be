#pragma once

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace nearcode::cli {

/// While it lives, Ctrl-C and its kin only set a flag, so that unfinished files can be removed. When it is
/// dropped, a signal that came ends the process as it would have, which is what a shell's loop looks for.
class DeferredInterrupt {
 public:
  DeferredInterrupt() { replace_handlers(note); }
  DeferredInterrupt(const DeferredInterrupt&) = delete;
  DeferredInterrupt& operator=(const DeferredInterrupt&) = delete;
  ~DeferredInterrupt() {
    replace_handlers(SIG_DFL);
    if (is_pending()) std::raise(received);
  }

  static bool is_pending() { return received != 0; }

 private:
  static void note(int signal) { received = signal; }

  /// A signal that is ignored, as under nohup, stays so.
  static void replace_handlers(void (*handler)(int)) {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      if (std::signal(signal, handler) == SIG_IGN) std::signal(signal, SIG_IGN);
    }
  }

  static inline std::atomic<int> received = 0;
};

}  // namespace nearcode::cli

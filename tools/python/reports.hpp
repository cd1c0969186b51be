#pragma once

#include <chrono>
#include <utility>
#include <vector>

#include "nearcode/index.hpp"
#include "tools/python/interruptible.hpp"

namespace nearcode::python {

struct TimedReport {
  std::vector<PassReport> passes;
  double seconds;
};

template <class Search>
TimedReport run_search(const Context& context, std::uintptr_t stream, Search search) {
  return run_interruptibly(context, stream, [&](const Context& for_this_call) {
    const auto start = std::chrono::steady_clock::now();
    SearchReport report = search(for_this_call);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    return TimedReport{std::move(report.passes), taken.count()};
  });
}

}  // namespace nearcode::python

// What the commands say about the work that they did.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <string>
#include <utility>

#include "nearcode/index.hpp"

namespace nearcode::cli {

class Stopwatch {
 public:
  /// The milliseconds since it was made or last asked.
  double lap() {
    const Clock::time_point now = Clock::now();
    return std::chrono::duration<double, std::milli>(now - std::exchange(start_, now)).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// A line for each pass.
inline std::string describe_passes(const SearchReport& report) {
  std::string text;
  int number = 0;
  for (const PassReport& pass : report.passes) {
    text += fmt::format("pass {}: {} {}, {} queries\n", ++number, to_string(pass.route),
                        to_string(pass.precision), pass.queries);
  }
  return text;
}

}  // namespace nearcode::cli

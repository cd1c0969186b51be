#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <optional>
#include <string>
#include <utility>

namespace nearcode::cli {

/// Such as "searching: 42%, 420000 rows, 21000 a second, 0:28 left".
inline std::string describe_progress(std::string_view task, std::int64_t rows, std::optional<double> fraction,
                                     double seconds) {
  const std::string rate = fmt::format("{} rows, {:.0f} a second", rows, static_cast<double>(rows) / seconds);
  if (fraction.value_or(0) <= 0) return fmt::format("{}: {}", task, rate);
  const std::int64_t left = std::llround(seconds * (1 - *fraction) / *fraction);
  return fmt::format("{}: {}%, {}, {}:{:02} left", task, static_cast<int>(100 * *fraction), rate, left / 60,
                     left % 60);
}

/// A line on standard error, if that is a terminal. Quick tasks never show it, and it is wiped when dropped.
class Progress {
 public:
  explicit Progress(std::string task, bool is_wanted = true)
      : task_(std::move(task)), is_wanted_(is_wanted && ::isatty(STDERR_FILENO) != 0) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (is_shown_) std::fputs("\r\033[K", stderr);
  }

  void show(std::int64_t rows, std::optional<double> fraction) {
    if (!is_wanted_ || rows == 0 || Clock::now() < next_time_) return;
    next_time_ = Clock::now() + interval;
    const std::chrono::duration<double> taken = Clock::now() - start_;
    std::fprintf(stderr, "\r%s\033[K", describe_progress(task_, rows, fraction, taken.count()).c_str());
    is_shown_ = true;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds interval{250};

  std::string task_;
  bool is_wanted_;
  bool is_shown_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_time_ = start_ + interval;
};

}  // namespace nearcode::cli

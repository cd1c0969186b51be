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

inline std::string minutes_and_seconds(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

/// Such as "searching: 42%, 420000 rows, 21000 a second, 0:28 left".
inline std::string describe_progress(std::string_view task, std::int64_t rows, std::optional<double> fraction,
                                     double seconds) {
  const std::string rate = fmt::format("{} rows, {:.0f} a second", rows, static_cast<double>(rows) / seconds);
  if (fraction.value_or(0) <= 0) return fmt::format("{}: {}", task, rate);
  return fmt::format("{}: {}%, {}, {} left", task, static_cast<int>(100 * *fraction), rate,
                     minutes_and_seconds(seconds * (1 - *fraction) / *fraction));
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
    if (rows > 0 && is_due()) print(describe_progress(task_, rows, fraction, seconds()));
  }

  /// For a task that cannot tell how far it has come.
  void show_time() {
    if (is_due()) print(fmt::format("{}: {} so far", task_, minutes_and_seconds(seconds())));
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds interval{250};

  [[nodiscard]] bool is_due() const { return is_wanted_ && Clock::now() >= next_time_; }
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

  void print(const std::string& line) {
    next_time_ = Clock::now() + interval;
    std::fprintf(stderr, "\r%s\033[K", line.c_str());
    is_shown_ = true;
  }

  std::string task_;
  bool is_wanted_;
  bool is_shown_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_time_ = start_ + interval;
};

}  // namespace nearcode::cli

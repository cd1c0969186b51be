#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "datasets/file.hpp"

namespace nearcode::datasets::text {

inline bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }

/// The length of the line end that `text` starts with: LF, CR or both.
inline std::size_t line_end_length(std::string_view text) { return text.starts_with("\r\n") ? 2 : 1; }

std::int64_t count_lines(std::string_view text);

/// A window of whole lines that moves through a file.
class Lines {
 public:
  explicit Lines(InputFile file);

  [[nodiscard]] const InputFile& file() const { return file_; }

  /// It is empty or ends with a line end, so a scan that stops at one needs no other bound.
  [[nodiscard]] std::string_view window() const { return {bytes_.data() + begin_, end_ - begin_}; }

  /// The number of the window's first line, from 1.
  [[nodiscard]] std::int64_t number() const { return number_; }

  void drop(std::size_t bytes, std::int64_t lines) {
    begin_ += bytes;
    number_ += lines;
  }

  /// Adds lines to the window, unless the file has no more. It refuses a row that is too long, which starts
  /// after the window's first `whole_bytes`.
  bool widen(std::size_t whole_bytes = 0);

 private:
  InputFile file_;
  std::uint64_t position_ = 0;
  bool has_ended_ = false;
  std::string bytes_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t filled_ = 0;  // after `end_` comes the start of a line
  std::int64_t number_ = 1;
};

}  // namespace nearcode::datasets::text

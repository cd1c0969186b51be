#pragma once

#include <fmt/compile.h>
#include <fmt/format.h>

#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace nearcode::datasets {

/// Gathers small pieces into large writes.
class Buffer {
 public:
  explicit Buffer(std::function<void(std::string_view)> write) : write_(std::move(write)) {}

  void put(std::string_view bytes) {
    if (bytes.size() > bytes_.size()) {
      flush();
      return write_(bytes);
    }
    std::memcpy(room(bytes.size()), bytes.data(), bytes.size());
    used_ += bytes.size();
  }

  /// A float gets the fewest digits that read back as the same value.
  template <class Number>
  void put_text(Number value, char separator) {
    char* end = fmt::format_to(room(longest_number), FMT_COMPILE("{}"), value);
    *end++ = separator;
    used_ = end - bytes_.data();
  }

  void flush() { write_({bytes_.data(), std::exchange(used_, 0)}); }

 private:
  static constexpr std::size_t longest_number = 32;

  char* room(std::size_t bytes) {
    if (used_ + bytes > bytes_.size()) flush();
    return bytes_.data() + used_;
  }

  std::function<void(std::string_view)> write_;
  std::string bytes_ = std::string(256U << 10U, '\0');
  std::size_t used_ = 0;
};

}  // namespace nearcode::datasets

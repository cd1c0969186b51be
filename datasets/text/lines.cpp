#include "datasets/text/lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "datasets/layout.hpp"

namespace nearcode::datasets::text {
namespace {

constexpr std::size_t heads_a_read = 8;
constexpr std::size_t longest_row = 16U << 20U;

}  // namespace

std::int64_t count_lines(std::string_view text) {
  std::int64_t count = std::ranges::count(text, '\n');
  for (std::size_t place = text.find('\r'); place != std::string::npos; place = text.find('\r', place + 1)) {
    if (line_end_length(text.substr(place)) == 1) ++count;
  }
  return count;
}

Lines::Lines(InputFile file) : file_(std::move(file)) {
  file_.require_header(1);
  const std::string start = file_.text(0, 4096);
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    refuse(file_.path(), "it is UTF-16 or UTF-32 text; save it as UTF-8");
  }
  if (start.find('\0') != std::string::npos) {
    refuse(file_.path(), "it holds binary data or UTF-16; expected UTF-8 text, or its format as an option" +
                             guess_content(file_, Family::text));
  }
  if (constexpr std::string_view mark = "\xef\xbb\xbf"; start.starts_with(mark)) position_ = mark.size();
}

bool Lines::widen(std::size_t whole_bytes) {
  std::memmove(bytes_.data(), bytes_.data() + begin_, filled_ - begin_);
  filled_ -= begin_;
  end_ -= std::exchange(begin_, 0);
  const std::size_t old_end = end_;
  const std::size_t bytes_a_read = file_.has_size() ? file_.size() + 1 : heads_a_read * file_.head_bytes();
  while (end_ == old_end && !has_ended_) {
    if (filled_ - whole_bytes > longest_row) {
      refuse(file_.path(),
             fmt::format("the row at line {} is longer than {} MiB, or has a quote that is not closed",
                         number_ + count_lines(window().substr(0, whole_bytes)), longest_row >> 20U));
    }
    bytes_.resize(std::max(bytes_.size(), filled_ + bytes_a_read + 1));
    const std::size_t count = file_.read_on(position_, bytes_a_read, bytes_.data() + filled_);
    position_ += count;
    filled_ += count;
    has_ended_ = count < bytes_a_read;
    std::string_view text(bytes_.data(), filled_);
    if (has_ended_) {
      if (!text.empty() && !is_line_end(text.back())) bytes_[filled_++] = '\n';
      end_ = filled_;
    } else {
      if (text.ends_with('\r')) text.remove_suffix(1);  // its LF may follow
      end_ = text.find_last_of("\r\n") + 1;
    }
  }
  return end_ > old_end;
}

}  // namespace nearcode::datasets::text

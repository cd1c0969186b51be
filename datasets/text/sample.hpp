// The first rows of a text file, split by the syntax that finds the most numbers in them.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "datasets/text/cells.hpp"

namespace nearcode::datasets::text {

enum class Content : char { number, word, missing, other };

struct Row {
  std::size_t offset;  ///< in the window
  std::vector<Cell> cells;
  std::vector<Content> contents = {};

  [[nodiscard]] std::size_t count(Content content) const { return std::ranges::count(contents, content); }
  [[nodiscard]] bool is_comment() const { return text::is_comment(cells, count(Content::number) > 0); }
  [[nodiscard]] bool is_blank() const {
    return std::ranges::all_of(cells, [](const Cell& cell) { return cell.text.empty(); });
  }
};

/// The first rows, as one syntax splits them.
struct Sample {
  Syntax syntax;
  std::vector<Row> rows = {};
  std::size_t width = 0;  ///< of most rows that have numbers
};

/// What each column holds, in the rows that look like the body.
class Tally {
 public:
  Tally(std::span<const Row> rows, std::size_t width) : counts_(width) {
    for (const Row& row : rows) {
      if (row.cells.size() != width || row.count(Content::number) == 0) continue;
      rows_.push_back(&row);
    }
    // A comment can have a row's shape, but then so may a word list's row for "#".
    if (!std::ranges::all_of(rows_, &Row::is_comment)) std::erase_if(rows_, std::mem_fn(&Row::is_comment));
    for (const Row* row : rows_) {
      for (std::size_t column = 0; column < width; ++column) {
        ++counts_[column].at(static_cast<std::size_t>(row->contents[column]));
      }
    }
  }

  [[nodiscard]] const std::vector<const Row*>& rows() const { return rows_; }

  [[nodiscard]] std::size_t count(std::size_t column, Content content) const {
    return counts_[column].at(static_cast<std::size_t>(content));
  }

  [[nodiscard]] bool is_mostly(std::size_t column, Content content) const {
    return 2 * count(column, content) > rows_.size() - count(column, Content::missing);
  }

  template <class Test>
  [[nodiscard]] bool all(std::size_t column, Test test) const {
    return std::ranges::all_of(rows_, [&](const Row* row) { return test(row->cells[column].text); });
  }

 private:
  std::vector<const Row*> rows_;
  std::vector<std::array<std::size_t, 4>> counts_;
};

inline char usual_mark(char separator) { return separator == ';' ? ',' : '.'; }

/// Its width is 0 if no syntax finds a number. The cells refer to `window`.
Sample choose_syntax(std::string_view window, std::optional<char> decimal_mark);

}  // namespace nearcode::datasets::text

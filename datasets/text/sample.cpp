#include "datasets/text/sample.hpp"

#include <cstdint>
#include <map>

namespace nearcode::datasets::text {
namespace {

constexpr std::size_t most_sampled_rows = 200;
constexpr std::size_t most_sampled_cells = 1U << 19U;

Content content_of(std::string_view text, char decimal_mark) {
  if (parse_number(text, decimal_mark)) return Content::number;
  if (is_missing(text)) return Content::missing;
  return is_word(text) ? Content::word : Content::other;
}

Sample take_sample(std::string_view window, Syntax syntax) {
  Sample sample{syntax};
  std::map<std::size_t, std::size_t> votes;
  std::size_t cells = 0;
  for (std::size_t offset = 0;
       offset < window.size() && sample.rows.size() < most_sampled_rows && cells < most_sampled_cells;) {
    Row row{offset, {}};
    const std::optional<std::size_t> length = split_row(window.substr(offset), syntax.separator, row.cells);
    if (!length) break;
    offset += *length;
    if (row.cells.empty()) continue;
    cells += row.cells.size();
    for (const Cell& cell : row.cells) row.contents.push_back(content_of(cell.text, syntax.decimal_mark));
    if (row.count(Content::number) > 0) votes[row.cells.size()] += row.is_comment() ? 1 : most_sampled_rows;
    sample.rows.push_back(std::move(row));
  }
  std::size_t most_votes = 0;
  for (const auto& [width, count] : votes) {
    if (count >= most_votes) sample.width = width;
    most_votes = std::max(most_votes, count);
  }
  return sample;
}

/// The numbers that a syntax finds, less the near misses that a wrong one leaves.
std::int64_t score(const Sample& sample) {
  const Tally tally(sample.rows, sample.width);
  std::int64_t total = 0;
  for (std::size_t column = 0; column < sample.width; ++column) {
    total += static_cast<std::int64_t>(4 * tally.count(column, Content::number) -
                                       tally.count(column, Content::other));
  }
  // A few lines with this separator, such as a title, do not make it the file's.
  const auto has_digit = [](const Row& row) {
    return row.count(Content::number) + row.count(Content::other) > 0 && !row.is_comment();
  };
  const auto candidates = static_cast<std::size_t>(std::ranges::count_if(sample.rows, has_digit));
  return sample.width > 1 && 2 * tally.rows().size() >= candidates ? total * most_sampled_cells : total;
}

/// Whether the separator follows a closing quote in each row below the first. Any other would split inside
/// the quotes, and might find more numbers there than the row has.
bool is_shown_by_quotes(const Sample& sample) {
  const auto has_quoted_start = [&](const Row& row) {
    return row.cells.size() == sample.width && row.cells[0].is_quoted;
  };
  return sample.width > 1 && sample.rows.size() > 1 &&
         std::all_of(sample.rows.begin() + 1, sample.rows.end(), has_quoted_start);
}

}  // namespace

Sample choose_syntax(std::string_view window, std::optional<char> decimal_mark) {
  Sample best;
  std::int64_t best_score = INT64_MIN;
  for (const char separator : {'\t', ';', ',', '|', ' '}) {
    // Labels hold spaces, and padding does, so a space is the separator only where nothing else is.
    if (separator == ' ' && best_score >= static_cast<std::int64_t>(most_sampled_cells)) break;
    if (separator != ' ' && window.find(separator) == std::string::npos) continue;
    for (const char mark : {usual_mark(separator), usual_mark(separator) == '.' ? ',' : '.'}) {
      if (mark != decimal_mark.value_or(mark) ||
          (mark == ',' && !decimal_mark && window.find(mark) == std::string::npos))
        continue;
      Sample sample = take_sample(window, {separator, mark});
      const std::int64_t points = score(sample) + (is_shown_by_quotes(sample) ? INT64_MAX / 2 : 0);
      if (sample.width > 0 && points > best_score) {
        best = std::move(sample);
        best_score = points;
      }
    }
  }
  return best;
}

}  // namespace nearcode::datasets::text

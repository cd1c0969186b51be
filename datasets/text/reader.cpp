// Rows of text. A plain row is parsed in one sweep; any other is split into cells, which also finds its
// fault.
#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "datasets/input_stream.hpp"
#include "datasets/layout.hpp"
#include "datasets/readers.hpp"
#include "datasets/text/dialect.hpp"
#include "datasets/text/digits.hpp"
#include "datasets/text/labels.hpp"

namespace nearcode::datasets::text {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

class TextReader final : public Reader {
 public:
  TextReader(InputFile file, const ReadOptions& options)
      : lines_(std::move(file)),
        dialect_(read_dialect(lines_, options.text)),
        dimension_(std::ranges::count(dialect_.columns, Column::value)),
        has_labels_(std::ranges::count(dialect_.columns, Column::label) > 0),
        on_progress_(options.on_progress),
        first_row_(options.first_row),
        end_row_(end_row_of(options)),
        may_round_(options.text.type.has_value()) {
    require_dimension(name(), dimension_);
    type_ = may_round_ ? *options.text.type : narrowest_type();
    if (type_ != ElementType::float32 && type_ != ElementType::float64) {
      throw InvalidInput(fmt::format("the text type is {}; expected float32 or float64", to_string(type_)));
    }
  }

  [[nodiscard]] ElementType type() const override { return type_; }
  [[nodiscard]] std::int64_t dimension() const override { return dimension_; }
  [[nodiscard]] std::optional<std::int64_t> rows() const override { return {}; }
  [[nodiscard]] std::string name() const override { return lines_.file().path(); }
  [[nodiscard]] Description description() const override {
    return {describe(dialect_) + (source().is_gzip() ? ", gzip" : ""), to_string(type_), has_labels_};
  }
  std::vector<std::string> take_labels() override { return std::exchange(labels_, {}); }

  std::int64_t read(void* rows, std::int64_t capacity) override {
    labels_.clear();
    return type_ == ElementType::float32 ? read_as(static_cast<float*>(rows), capacity)
                                         : read_as(static_cast<double*>(rows), capacity);
  }

 private:
  [[nodiscard]] const InputStream& source() const { return *lines_.file().source(); }
  [[nodiscard]] char separator() const { return dialect_.syntax.separator; }
  [[nodiscard]] char mark() const { return dialect_.syntax.decimal_mark; }

  /// float32 if it keeps every digit in the first window.
  ElementType narrowest_type() {
    for (std::string_view rest = lines_.window(); !rest.empty();) {
      const std::optional<std::size_t> length = split_row(rest, separator(), cells_);
      if (!length) break;
      rest.remove_prefix(*length);
      for (std::size_t column = 0; cells_.size() == dialect_.columns.size() && column < cells_.size();
           ++column) {
        if (dialect_.columns[column] != Column::value) continue;
        const std::optional<double> value = parse_number(cells_[column].text, mark());
        if (float narrow = 0; value && !store(cells_[column].text, *value, narrow))
          return ElementType::float64;
      }
    }
    return ElementType::float32;
  }

  template <class Value>
  std::int64_t read_as(Value* to, std::int64_t capacity) {
    std::int64_t done = 0;
    while (done < capacity && next_row_ < end_row_) {
      if (lines_.window().empty() && !next_window()) break;
      Value* row = to + done * dimension_;
      label_.clear();
      if (!sweep_row(row) && !split_and_parse_row(row)) continue;
      if (blank_line_)
        refuse(name(), fmt::format("line {} has only empty cells; expected numbers", *blank_line_));
      if (next_row_++ < first_row_) continue;
      if (has_labels_) labels_.push_back(label_.substr(1));
      ++done;
    }
    return done;
  }

  bool next_window() {
    ReadProgress progress{std::max<std::int64_t>(0, next_row_ - first_row_), source().fraction_read()};
    if (end_row_ != uncounted) {
      progress.fraction = std::max(progress.fraction.value_or(0),
                                   static_cast<double>(next_row_) / static_cast<double>(end_row_));
    }
    on_progress_(progress);
    if (lines_.widen()) return true;
    if (dialect_.stated_rows.value_or(next_row_) != next_row_) {
      refuse(name(),
             fmt::format("its first line states {} rows, but it holds {}", *dialect_.stated_rows, next_row_));
    }
    return false;
  }

  static bool store(std::string_view /*number*/, double value, double& to) {
    to = value;
    return true;
  }

  bool store(std::string_view number, double value, float& to) const {
    to = static_cast<float>(value);
    // Rounding twice goes wrong only through a float64 that is midway between two float32 values.
    if ((std::bit_cast<std::uint64_t>(value) << 35U) == 1ULL << 63U) {
      fast_float::from_chars_advanced(number.begin() + (number[0] == '+' ? 1 : 0), number.end(), to,
                                      number_format_);
    }
    return may_round_ ? std::isinf(to) == std::isinf(value) : keeps_digits(number, mark(), value, to);
  }

  /// Several label columns are joined by spaces.
  void add_label(const Cell& cell) {
    label_ += ' ';
    label_ += separator() == ' ' ? std::string(cell.text) : label_from_csv(cell);
  }

  /// Returns where the number at `place` ends, or null.
  template <class Value>
  const char* sweep_number(const char* place, const char* end, Value& to) const {
    const char* stop = place;
    std::uint32_t whole = 0;
    while (is_digit(*stop) && stop - place < FLT_DIG) whole = 10 * whole + (*stop++ - '0');
    if (stop > place && (*stop == separator() || is_line_end(*stop))) {
      to = static_cast<Value>(whole);
      return stop;
    }
    double value = 0;
    const auto [after, error] = fast_float::from_chars_advanced(place, end, value, number_format_);
    return error == std::errc() && std::isfinite(value) && store({place, after}, value, to) ? after : nullptr;
  }

  /// Takes the next line if it is a sound row with no quoted numbers.
  template <class Value>
  bool sweep_row(Value* to) {
    const std::string_view window = lines_.window();
    const char between = separator();
    if (between == mark() || window[0] == '#') return false;
    const char* place = window.begin();
    bool is_first = true;
    for (const Column column : dialect_.columns) {
      if (!std::exchange(is_first, false) && *place++ != between) return false;
      while (*place == ' ') ++place;
      if (column == Column::value) {
        place = sweep_number(place, window.end(), *to++);
        if (place == nullptr) return false;
      } else if (column != Column::empty) {
        const char* first = place;
        if (*first == '"') return false;
        while (*place != between && *place != '\t' && !is_line_end(*place)) ++place;
        if (place == first || place[-1] == ' ') return false;
        if (column == Column::label) add_label({{first, place}});
      }
    }
    while (*place == ' ') ++place;
    if (!is_line_end(*place)) return false;
    lines_.drop(place - window.begin() + line_end_length({place, window.end()}), 1);
    return true;
  }

  /// Takes the next row whatever it is, and returns whether it held values.
  template <class Value>
  bool split_and_parse_row(Value* to) {
    std::optional<std::size_t> length;
    while (!(length = split_row(lines_.window(), separator(), cells_))) {
      if (!lines_.widen())
        refuse(name(), fmt::format("line {} has a quote that is not closed", lines_.number()));
    }
    label_.clear();
    const bool is_row = holds_values();
    if (is_row) parse_cells(to);
    lines_.drop(*length, count_lines(lines_.window().substr(0, *length)));
    return is_row;
  }

  bool holds_values() {
    if (cells_.empty()) return false;
    // At the end, these are a spreadsheet's unused rows. Elsewhere they may be missing values.
    if (std::ranges::all_of(cells_, [](const Cell& cell) { return cell.text.empty(); })) {
      blank_line_ = blank_line_.value_or(lines_.number());
      return false;
    }
    if (!is_comment(cells_, false)) return true;
    const auto is_number = [&](const Cell& cell) { return parse_number(cell.text, mark()).has_value(); };
    const std::int64_t numbers = std::ranges::count_if(cells_, is_number);
    if (dialect_.columns[0] != Column::value) return 2 * numbers >= dimension_;
    return !is_comment(cells_, numbers > 0 && cells_.size() == dialect_.columns.size());
  }

  /// GloVe has tokens with spaces in them. A number just before the values is one value too many instead.
  void join_spaced_token() {
    if (separator() != ' ' || dialect_.columns[0] != Column::label ||
        cells_.size() <= dialect_.columns.size())
      return;
    const auto last = cells_.end() - static_cast<std::ptrdiff_t>(dialect_.columns.size());
    if (parse_number(last->text, mark())) return;
    cells_[0].text = {cells_[0].text.begin(), last->text.end()};
    cells_.erase(cells_.begin() + 1, last + 1);
  }

  template <class Value>
  void parse_cells(Value* to) {
    const std::vector<Column>& columns = dialect_.columns;
    join_spaced_token();
    while (cells_.size() > columns.size() && cells_.back().text.empty()) cells_.pop_back();
    while (cells_.size() < columns.size() && columns[cells_.size()] == Column::empty) cells_.emplace_back();
    if (cells_.size() != columns.size()) {
      refuse(name(), fmt::format("line {} has {} columns; expected {}, as in the other rows", lines_.number(),
                                 cells_.size(), columns.size()));
    }
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const std::string_view text = cells_[column].text;
      const auto fault = [&](std::string_view remedy) {
        return fmt::format("{}: line {}, column {} is {}; {}", name(), lines_.number(), column + 1,
                           text.empty() ? "empty" : quote_for_message(text), remedy);
      };
      if (columns[column] == Column::label) add_label(cells_[column]);
      if (columns[column] == Column::empty && !text.empty())
        throw InvalidInput(fault("expected it to be empty, as in the first rows"));
      if (columns[column] != Column::value) continue;
      const std::optional<double> value = parse_number(text, mark());
      if (!value) throw InvalidInput(fault(expectation(text)));
      if (store(text, *value, *to++)) continue;
      if (may_round_) throw InvalidInput(fault("expected a number within float32's range"));
      throw NeedsFloat64(fault("float32 holds the first rows but not this; give float64 as the text type"));
    }
  }

  [[nodiscard]] std::string expectation(std::string_view text) const {
    if (is_missing(text)) return "expected a number";
    if (is_word(text)) return "expected a number, unless the labels option names this column";
    return fmt::format(
        "expected a plain number with '{}' as its decimal mark, unless the labels option names this column",
        mark());
  }

  Lines lines_;
  Dialect dialect_;
  fast_float::parse_options number_format_{fast_float::chars_format::general, mark()};
  std::int64_t dimension_;
  bool has_labels_;
  std::function<void(const ReadProgress&)> on_progress_;
  std::int64_t first_row_;
  std::int64_t end_row_;
  bool may_round_;
  ElementType type_ = ElementType::float32;
  std::int64_t next_row_ = 0;
  std::optional<std::int64_t> blank_line_;
  std::vector<Cell> cells_;
  std::string label_;
  std::vector<std::string> labels_;
};

}  // namespace
}  // namespace nearcode::datasets::text

namespace nearcode::datasets {

std::unique_ptr<Reader> open_text(InputFile file, const ReadOptions& options) {
  return std::make_unique<text::TextReader>(std::move(file), options);
}

}  // namespace nearcode::datasets

#include "datasets/npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <vector>

namespace nearcode::datasets {
namespace {

using Kind = Scalar::Kind;

/// Only a structured type needs more, and its start is enough to refuse it.
constexpr std::size_t longest_dictionary = 65'536;

/// Reads the three entries in any order and with any spacing, as other writers than NumPy leave them.
class Dictionary {
 public:
  Dictionary(const InputFile& file, std::string_view text) : file_(file), rest_(text) {}

  void read_into(Layout& layout) {
    std::vector<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = keys.emplace_back(quoted());
      expect(":");
      if (key == "descr") {
        read_type(layout);
      } else if (key == "shape") {
        read_shape(layout);
      } else if (key == "fortran_order") {
        layout.is_column_major = accept("True");
        if (!layout.is_column_major) expect("False");
      }
      accept(",");
    }
    std::ranges::sort(keys);
    if (keys != std::vector<std::string_view>{"descr", "fortran_order", "shape"}) {
      damaged("descr, fortran_order and shape, once each");
    }
  }

 private:
  void read_type(Layout& layout) {
    if (accept("[")) wrong_type("it is a structured array");
    const std::string_view description = quoted();
    std::string_view code = description;
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    const auto is_one_of = [&](std::initializer_list<std::string_view> codes) {
      return std::ranges::find(codes, code) != codes.end();
    };
    if (is_one_of({"f2", "f4", "f8"})) {
      layout.scalar.kind = Kind::floating;
    } else if (is_one_of({"i1", "i2", "i4", "i8"})) {
      layout.scalar.kind = Kind::signed_integer;
    } else if (is_one_of({"u1", "u2", "u4", "u8", "b1"})) {
      layout.scalar.kind = Kind::unsigned_integer;
    } else {
      wrong_type(fmt::format("it is {} ('{}')", describe_type(code), description));
    }
    layout.scalar.bytes = code[1] - '0';
    layout.is_big_endian = description.starts_with('>') && layout.scalar.bytes > 1;
  }

  static std::string_view describe_type(std::string_view code) {
    switch (code.empty() ? ' ' : code.front()) {
      case 'O': return "an object array";
      case 'c': return "an array of complex numbers";
      case 'f': return "an array of long doubles";
      case 'S':
      case 'U': return "an array of strings";
      case 'M':
      case 'm': return "an array of dates or times";
      case 'V': return "an array of raw bytes, as NumPy saves bfloat16";
      default: return "an array of an unknown type";
    }
  }

  void read_shape(Layout& layout) {
    std::vector<std::uint64_t> shape;
    expect("(");
    while (!accept(")")) {
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), shape.emplace_back());
      if (error != std::errc()) damaged("a size");
      rest_.remove_prefix(end - rest_.begin());
      accept("L");  // Python 2
      accept(",");
    }
    if (shape.empty() || shape.size() > 2) {
      refuse(file_.path(), fmt::format("its shape is ({}); expected (rows, dimension) or (dimension,)",
                                       fmt::join(shape, ", ")));
    }
    layout.stated_rows = shape.size() == 2 ? shape.front() : 1;
    layout.dimension = shape.back();
  }

  /// Skips spaces, and then `token` if it is next.
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) damaged(fmt::format("'{}'", token));
  }

  /// Printable ASCII alone, since it may be repeated in a message.
  std::string_view quoted() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'" && !accept(quote)) damaged("a string");
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    if (std::ranges::any_of(text, [](char letter) { return letter < ' ' || letter > '~'; })) {
      damaged("a string");
    }
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  [[noreturn]] void damaged(std::string_view expected) const {
    refuse(file_.path(), fmt::format("its .npy header is damaged; expected {}", expected));
  }

  [[noreturn]] void wrong_type(std::string_view found) const {
    refuse(file_.path(), fmt::format("{}; expected an array of floats, integers or booleans", found));
  }

  const InputFile& file_;
  std::string_view rest_;
};

}  // namespace

Layout read_npy_header(const InputFile& file) {
  if (!npy_magic.starts_with(file.text(0, npy_magic.size()))) {
    refuse(file.path(), "it does not start as a .npy file does");
  }
  const int version = file.field<std::uint8_t>(6);
  if (version < 1 || version > 3) {
    refuse(file.path(), fmt::format("its .npy version is {}; expected 1 to 3", version));
  }
  const std::uint64_t start = version == 1 ? 10 : 12;
  const std::uint64_t length = version == 1 ? file.field<std::uint16_t>(8) : file.field<std::uint32_t>(8);
  file.require_header(start + length);

  Layout layout{.scalar = {}, .offset = start + length};
  const std::string text = file.text(start, std::min<std::uint64_t>(length, longest_dictionary));
  Dictionary(file, text).read_into(layout);
  if (layout.stated_rows <= 1 || layout.dimension == 1) layout.is_column_major = false;  // the same bytes
  return layout;
}

std::string npy_header(Scalar scalar, std::int64_t rows, std::int64_t columns) {
  constexpr char length = 118;  // with the 10 bytes before it, a multiple of 64
  const char kind = name_of(scalar).front();
  const std::string dictionary = fmt::format(
      "{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}, {}), }}", kind, scalar.bytes, rows, columns);
  return std::string(npy_magic) + std::string{1, 0, length, 0} +
         fmt::format("{:{}}\n", dictionary, length - 1);
}

}  // namespace nearcode::datasets

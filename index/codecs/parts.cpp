#include "index/codecs/parts.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <random>

#include "engine/names.hpp"
#include "index/checks.hpp"
#include "kernels/elements.hpp"

namespace nearcode {
namespace {

constexpr std::array<std::string_view, 4> kind_names = {"pq", "opq", "rq", "sq"};
constexpr int most_bits = 16;
constexpr int most_stages = 256;
constexpr std::int64_t most_values = std::int64_t{1} << 30;
constexpr float greatest_weight = 1000;

void check_spec(CodecSpec spec) {
  const auto refuse = [&](const std::string& expected) {
    throw InvalidInput(fmt::format("the codec is '{}'; expected {}", to_string(spec), expected));
  };
  if (spec.kind == CodecKind::sq) {
    if (spec.bits != 8 && spec.bits != 4) refuse("sq8 or sq4");
    if (spec.books != 0) refuse(fmt::format("no codebooks in its spec, which has {}", spec.books));
    return;
  }
  const std::int64_t most_books = spec.kind == CodecKind::rq ? most_stages : max_dimension;
  if (spec.books < 1 || spec.books > most_books) refuse(fmt::format("1 to {} codebooks", most_books));
  if (spec.bits < 1 || spec.bits > most_bits)
    refuse(fmt::format("1 to {} bits for each codebook", most_bits));
}

/// Takes a decimal number off the front of `text`.
bool take_number(std::string_view& text, int& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  text = {end, text.end()};
  return error == std::errc();
}

void check_array(const char* name, const CodecParts& parts, const std::vector<float>& values,
                 const std::vector<std::int64_t>& shape) {
  const std::int64_t size = std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
  if (std::ssize(values) != size) {
    throw InvalidInput(fmt::format("there are {} values in the {}; expected {} for {} of dimension {}",
                                   values.size(), name, fmt::join(shape, " x "), to_string(parts.spec),
                                   parts.dimension));
  }
  const auto bad =
      std::ranges::find_if_not(values, [](float value) { return kernels::is_acceptable(value); });
  if (bad != values.end()) {
    throw InvalidInput(fmt::format("value {} of the {} is {}; expected a number within float32's range",
                                   bad - values.begin(), name, *bad));
  }
}

void check_levels(const CodecParts& parts) {
  for (std::int64_t column = 0; column < parts.dimension; ++column) {
    const float step = parts.codebooks[parts.dimension + column];
    const float top =
        std::fma(static_cast<float>(codecs::codewords_of(parts) - 1), step, parts.codebooks[column]);
    if (step < 0 || !kernels::is_acceptable(top)) {
      throw InvalidInput(
          fmt::format("the step of column {} is {}; expected 0 or more, and levels within float32's range",
                      column, step));
    }
  }
}

/// Catches codebooks that were laid out for another split.
void check_padding(const CodecParts& parts) {
  const codecs::Split split = codecs::split_of(parts);
  if (split.wide_books == 0) return;
  const std::int64_t codewords = codecs::codewords_of(parts);
  for (std::int64_t codeword = split.wide_books * codewords; codeword < split.books * codewords; ++codeword) {
    const float last = parts.codebooks[(codeword + 1) * split.width(0) - 1];
    if (last == 0) continue;
    throw InvalidInput(fmt::format(
        "codeword {} of codebook {} ends with {}; expected 0, since that codebook covers {} columns",
        codeword % codewords, codeword / codewords, last, split.narrow));
  }
}

/// Turning one random vector there and back costs no matrix product.
void check_orthogonal(const CodecParts& parts) {
  constexpr double tolerance = 1e-3;
  const std::int64_t size = parts.dimension;
  std::mt19937 random;
  std::vector<double> probe(size);
  std::vector<double> turned(size);
  for (std::int64_t row = 0; row < size; ++row) {
    probe[row] = static_cast<double>(random()) * 0x1p-31 - 1;
    for (std::int64_t i = 0; i < size; ++i) turned[i] += probe[row] * parts.rotation[row * size + i];
  }
  double squares = 0;
  double error = 0;
  for (std::int64_t row = 0; row < size; ++row) {
    const double back = std::inner_product(turned.begin(), turned.end(), &parts.rotation[row * size], 0.0);
    squares += probe[row] * probe[row];
    error += (back - probe[row]) * (back - probe[row]);
  }
  if (const double share = std::sqrt(error / squares); share > tolerance) {
    throw InvalidInput(fmt::format(
        "the rotation and its transpose move a vector by {:.2g} of its length; expected an orthogonal matrix",
        share));
  }
}

}  // namespace

CodecSpec parse_codec(std::string_view text) {
  const std::string lower = lower_case(text);
  for (std::size_t kind = 0; kind < kind_names.size(); ++kind) {
    if (!lower.starts_with(kind_names.at(kind))) continue;
    CodecSpec spec{.kind = static_cast<CodecKind>(kind)};
    std::string_view rest = std::string_view(lower).substr(kind_names.at(kind).size());
    if (!take_number(rest, spec.kind == CodecKind::sq ? spec.bits : spec.books)) break;
    if (spec.kind != CodecKind::sq && rest.starts_with('x')) {
      rest.remove_prefix(1);
      if (!take_number(rest, spec.bits)) break;
    }
    if (!rest.empty()) break;
    check_spec(spec);
    return spec;
  }
  throw InvalidInput(fmt::format(
      "the codec is '{}'; expected pqM, opqM or rqM, such as pq32 or, with 4 bits, pq32x4; or sq8 or sq4",
      text));
}

std::string to_string(CodecSpec spec) {
  const std::string_view kind = kind_names.at(static_cast<std::size_t>(spec.kind));
  if (spec.kind == CodecKind::sq) return fmt::format("{}{}", kind, spec.bits);
  return spec.bits == 8 ? fmt::format("{}{}", kind, spec.books)
                        : fmt::format("{}{}x{}", kind, spec.books, spec.bits);
}

std::vector<std::int64_t> codebooks_shape(CodecSpec spec, std::int64_t dimension) {
  check_spec(spec);
  checks::shape("codec", 0, dimension);
  if (spec.kind == CodecKind::sq) return {2, dimension};
  return {spec.books, 1 << spec.bits,
          spec.kind == CodecKind::rq ? dimension : divide_up<std::int64_t>(dimension, spec.books)};
}

namespace codecs {

std::int64_t codebooks_size(const CodecParts& parts) {
  const std::vector<std::int64_t> shape = codebooks_shape(parts.spec, parts.dimension);
  return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

void check_settings(const CodecParts& parts) {
  const CodecKind kind = parts.spec.kind;
  const std::int64_t values =
      std::max(codebooks_size(parts), kind == CodecKind::opq ? parts.dimension * parts.dimension : 0);
  if (values > most_values) {
    throw InvalidInput(fmt::format("{} of dimension {} has an array of {} values; expected at most {}",
                                   to_string(parts.spec), parts.dimension, values, most_values));
  }
  if (parts.beam < 1 || parts.beam > max_beam)
    throw InvalidInput(fmt::format("beam is {}; expected 1 to {}", parts.beam, max_beam));
  if (std::isnan(parts.parallel_weight) || parts.parallel_weight < 1 ||
      parts.parallel_weight > greatest_weight) {
    throw InvalidInput(
        fmt::format("parallel_weight is {}; expected 1 to {}", parts.parallel_weight, greatest_weight));
  }
  if (parts.parallel_weight != 1 && kind != CodecKind::pq && kind != CodecKind::opq) {
    throw InvalidInput(fmt::format("parallel_weight is {}; expected 1 for {}, which is not score-aware",
                                   parts.parallel_weight, to_string(parts.spec)));
  }
}

void check_parts(const CodecParts& parts) {
  check_settings(parts);
  const CodecKind kind = parts.spec.kind;
  check_array("codebooks", parts, parts.codebooks, codebooks_shape(parts.spec, parts.dimension));
  check_array(
      "rotation", parts, parts.rotation,
      kind == CodecKind::opq ? std::vector{parts.dimension, parts.dimension} : std::vector<std::int64_t>{0});
  if (kind == CodecKind::sq) check_levels(parts);
  if (kind == CodecKind::pq || kind == CodecKind::opq) check_padding(parts);
  if (kind == CodecKind::opq) check_orthogonal(parts);
}

double scale_toward(double target, std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::fabs(value));
  return largest == 0 ? 1 : std::ldexp(target, -std::ilogb(largest));
}

std::vector<float> scaled(std::span<const float> values, double scale) {
  std::vector<float> result(values.size());
  std::ranges::transform(values, result.begin(),
                         [=](float value) { return static_cast<float>(value * scale); });
  return result;
}

}  // namespace codecs
}  // namespace nearcode

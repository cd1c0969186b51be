#include "datasets/format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>

#include "engine/names.hpp"

namespace nearcode::datasets {
namespace {

using Kind = Scalar::Kind;

struct Extension {
  std::string_view name;
  Format format;
};

constexpr std::array extensions = {
    Extension{".npy", {Family::npy}},
    Extension{".fvecs", {Family::vecs, Scalar{Kind::floating, 4}}},
    Extension{".ivecs", {Family::vecs, int32_scalar}},
    Extension{".bvecs", {Family::vecs, Scalar{Kind::unsigned_integer, 1}}},
    Extension{".fbin", {Family::bin, Scalar{Kind::floating, 4}}},
    Extension{".f16bin", {Family::bin, Scalar{Kind::floating, 2}}},
    Extension{".hbin", {Family::bin, Scalar{Kind::floating, 2}}},
    Extension{".u8bin", {Family::bin, Scalar{Kind::unsigned_integer, 1}}},
    Extension{".i8bin", {Family::bin, Scalar{Kind::signed_integer, 1}}},
    Extension{".ibin", {Family::bin, int32_scalar}},
    Extension{".bin", {Family::bin}},
    Extension{".hdf5", {Family::hdf5}},
    Extension{".h5", {Family::hdf5}},
    Extension{".idx", {Family::idx}},
    Extension{"-ubyte", {Family::idx}},
    Extension{".csv", {.family = Family::text, .style = TextStyle::commas}},
    Extension{".tsv", {.family = Family::text, .style = TextStyle::tabs}},
    Extension{".txt", {Family::text}},
    Extension{".vec", {.family = Family::text, .style = TextStyle::word2vec}},
};

constexpr std::array<std::pair<char, Scalar>, 6> idx_types = {{{0x08, {Kind::unsigned_integer, 1}},
                                                               {0x09, {Kind::signed_integer, 1}},
                                                               {0x0b, {Kind::signed_integer, 2}},
                                                               {0x0c, int32_scalar},
                                                               {0x0d, {Kind::floating, 4}},
                                                               {0x0e, {Kind::floating, 8}}}};

/// Takes `.crop_nb_N` off the end of `name`, and returns N.
std::optional<std::int64_t> take_crop(std::string& name) {
  constexpr std::string_view mark = ".crop_nb_";
  const std::size_t place = name.rfind(mark);
  if (place == std::string::npos) return {};
  std::int64_t rows = -1;
  const char* end = name.data() + name.size();
  if (std::from_chars(name.data() + place + mark.size(), end, rows).ptr != end || rows < 0) return {};
  name.resize(place);
  return rows;
}

}  // namespace

Scalar scalar_of(ElementType type) {
  switch (type) {
    case ElementType::bfloat16: return {Kind::bfloat, 2};
    case ElementType::int8: return {Kind::signed_integer, 1};
    case ElementType::uint8: return {Kind::unsigned_integer, 1};
    default: return {Kind::floating, size_of(type)};
  }
}

ElementType element_type_for(Scalar scalar) {
  if (scalar.kind == Kind::bfloat) return ElementType::bfloat16;
  const bool is_float = scalar.kind == Kind::floating;
  switch (scalar.bytes) {
    case 1: return scalar.kind == Kind::signed_integer ? ElementType::int8 : ElementType::uint8;
    case 2: return is_float ? ElementType::float16 : ElementType::float32;
    case 4: return is_float ? ElementType::float32 : ElementType::float64;
    default: return ElementType::float64;
  }
}

std::string name_of(Scalar scalar) {
  constexpr std::array kind_names = {"float", "bfloat", "int", "uint"};
  return fmt::format("{}{}", kind_names.at(static_cast<std::size_t>(scalar.kind)), 8 * scalar.bytes);
}

Scalar parse_scalar(const std::string& name) {
  for (const Kind kind : {Kind::floating, Kind::bfloat, Kind::signed_integer, Kind::unsigned_integer}) {
    for (const std::size_t bytes : {1, 2, 4, 8}) {
      const bool exists = kind == Kind::bfloat ? bytes == 2 : kind != Kind::floating || bytes > 1;
      if (exists && name_of({kind, bytes}) == lower_case(name)) return {kind, bytes};
    }
  }
  throw InvalidInput(fmt::format(
      "the type is '{}'; expected float16, float32, float64, bfloat16, or int or uint with 8, 16, 32 or 64",
      name));
}

std::optional<char> idx_code(Scalar scalar) {
  const auto* found = std::ranges::find(idx_types, scalar, &std::pair<char, Scalar>::second);
  return found == idx_types.end() ? std::nullopt : std::optional(found->first);
}

std::optional<Scalar> idx_scalar(char code) {
  const auto* found = std::ranges::find(idx_types, code, &std::pair<char, Scalar>::first);
  return found == idx_types.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Format> format_of(const std::filesystem::path& path) {
  std::string name = lower_case(path.filename().native());
  const bool is_gzip = name.ends_with(".gz");
  if (is_gzip) name.resize(name.size() - 3);
  const std::optional<std::int64_t> cropped_rows = take_crop(name);
  for (const auto& [extension, format] : extensions) {
    if (name.ends_with(extension))
      return Format{format.family, format.scalar, cropped_rows, is_gzip, format.style};
  }
  return {};
}

Format parse_format(const std::string& extension) {
  if (const std::optional<Format> format = format_of("name." + extension)) return *format;
  throw InvalidInput(fmt::format("the format is '{}'; expected one of {}", extension,
                                 extensions_where([](const Format&) { return true; })));
}

Location locate(const std::filesystem::path& path) {
  const std::string& text = path.native();
  for (std::size_t colon = text.find(':'); colon != std::string::npos; colon = text.find(':', colon + 1)) {
    const std::optional<Format> format = format_of(text.substr(0, colon));
    if (format && format->family == Family::hdf5) return {text.substr(0, colon), text.substr(colon + 1)};
  }
  return {path};
}

std::string extensions_where(const std::function<bool(const Format&)>& suits) {
  std::string list;
  for (const auto& [extension, format] : extensions) {
    if (suits(format)) list += fmt::format("{}{}", list.empty() ? "" : ", ", extension);
  }
  return list;
}

}  // namespace nearcode::datasets

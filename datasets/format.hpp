// What a file's name says about it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "nearcode/types.hpp"

namespace nearcode::datasets {

/// The type of the values in a file. These are more than the element types.
struct Scalar {
  enum class Kind { floating, bfloat, signed_integer, unsigned_integer };
  Kind kind = Kind::floating;
  std::size_t bytes = 4;

  friend constexpr bool operator==(Scalar, Scalar) = default;
};

inline constexpr Scalar int32_scalar = {Scalar::Kind::signed_integer, 4};
inline constexpr Scalar int64_scalar = {Scalar::Kind::signed_integer, 8};

Scalar scalar_of(ElementType type);

/// The element type that values of `scalar` are read as. It holds all of them but the largest 64-bit
/// integers.
ElementType element_type_for(Scalar scalar);

NEARCODE_API std::string name_of(Scalar scalar);

Scalar parse_scalar(const std::string& name);

/// The third byte of an IDX file, for the types that it can hold.
std::optional<char> idx_code(Scalar scalar);
std::optional<Scalar> idx_scalar(char code);

enum class Family {
  npy,
  vecs,  ///< each row is its int32 length and then its values
  bin,   ///< the row count, the row length, and then all the values
  idx,   ///< MNIST's: a type, big-endian sizes, and then all the values
  hdf5,
  text,  ///< a row a line
};

enum class TextStyle { commas, tabs, plain, word2vec };

struct Format {
  Family family;
  std::optional<Scalar> scalar = {};              ///< if the extension fixes it
  std::optional<std::int64_t> cropped_rows = {};  ///< N of NAME.u8bin.crop_nb_N
  bool is_gzip = false;
  TextStyle style = TextStyle::plain;  ///< for writing; a reader goes by the content
};

NEARCODE_API std::optional<Format> format_of(const std::filesystem::path& path);

/// The format with this extension, which may lack its dot.
Format parse_format(const std::string& extension);

/// The two parts of FILE.hdf5:NAME. Any other path is a file alone.
struct Location {
  std::filesystem::path file;
  std::string dataset = {};
};

NEARCODE_API Location locate(const std::filesystem::path& path);

/// The extensions, for messages, of the formats that `suits`.
std::string extensions_where(const std::function<bool(const Format&)>& suits);

}  // namespace nearcode::datasets

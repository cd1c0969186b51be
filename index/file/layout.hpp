// The bytes of a nearcode file, as docs/saved-files.md describes them: a header, sections, and their table.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace nearcode::file {

inline constexpr std::string_view magic = "NEARCODE";
inline constexpr std::uint32_t version = 1;

/// Every section starts at a multiple of this, and is padded with zeros to the next.
inline constexpr std::size_t alignment = 64;

/// A section is hashed in blocks, so that many threads can check it.
inline constexpr std::size_t block_bytes = 1U << 20U;

/// The section of `key=value` lines.
inline constexpr std::string_view properties_section = "properties";

/// Every version keeps `magic`, `version` and `checksum` in place, which tells a newer file from a damaged
/// one.
struct Header {
  std::array<char, 8> magic;
  std::uint32_t version;
  std::uint32_t sections;
  std::array<char, 16> kind;
  std::uint64_t file_bytes;
  std::uint64_t table_checksum;
  std::uint64_t unused;
  std::uint64_t checksum;  ///< of the bytes before it
};

struct Entry {
  std::array<char, 40> name;
  std::uint64_t offset;
  std::uint64_t bytes;     ///< without the padding
  std::uint64_t checksum;  ///< of the checksums of its blocks, padding included
};

static_assert(sizeof(Header) == alignment && sizeof(Entry) == alignment);

/// XXH3, of 64 bits, with no seed.
std::uint64_t checksum(std::string_view bytes);

template <class T>
std::string_view bytes_of(const T* values, std::size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

inline std::uint64_t checksum(const Header& header) {
  return checksum(bytes_of(&header, 1).substr(0, offsetof(Header, checksum)));
}

inline std::uint64_t checksum(std::span<const std::uint64_t> of_blocks) {
  return checksum(bytes_of(of_blocks.data(), of_blocks.size()));
}

/// The text of a field that is padded with zeros.
template <std::size_t size>
std::string_view text_of(const std::array<char, size>& field) {
  const std::string_view all(field.data(), size);
  return all.substr(0, all.find('\0'));
}

}  // namespace nearcode::file

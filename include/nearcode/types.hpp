// The small value types of the API, and their names as users write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "nearcode/error.hpp"

namespace nearcode {

inline constexpr std::int64_t max_dimension = 65'536;
inline constexpr std::int64_t max_rows = 2'000'000'000;

enum class ElementType { float32, float64, float16, bfloat16, int8, uint8 };

/// The bits of an IEEE binary16 value.
struct Float16 {
  std::uint16_t bits;
};

/// The upper 16 bits of a float32 value.
struct BFloat16 {
  std::uint16_t bits;
};

enum class Metric {
  sqeuclidean,
  euclidean,
  cosine,         ///< 1 - cos, in [0, 2]; a zero vector is at 1 from everything
  inner_product,  ///< larger is nearer
  manhattan,      ///< the sum of absolute differences
  hamming,        ///< the number of bits that differ, between uint8 vectors of packed bits
};

/// A processor, or the memory that belongs to it.
struct Device {
  enum class Kind { automatic, cpu, cuda };
  Kind kind = Kind::automatic;
  int ordinal = 0;

  static constexpr Device cpu() { return {Kind::cpu, 0}; }
  static constexpr Device cuda(int ordinal = 0) { return {Kind::cuda, ordinal}; }
  [[nodiscard]] constexpr bool is_cuda() const { return kind == Kind::cuda; }
  friend constexpr bool operator==(Device, Device) = default;
};

/// The kernel family that compares queries with rows. Every route gives the same bits.
enum class Route { automatic, wgmma, mma, cublas, direct, highway };

/// The arithmetic of a pass over the rows, from the quickest to the most discerning.
enum class Precision { automatic, int8, float16, float32, float64 };

constexpr std::size_t size_of(ElementType type) {
  switch (type) {
    case ElementType::float64: return 8;
    case ElementType::float32: return 4;
    case ElementType::float16:
    case ElementType::bfloat16: return 2;
    default: return 1;
  }
}

NEARCODE_API std::string to_string(ElementType type);
NEARCODE_API std::string to_string(Metric metric);
NEARCODE_API std::string to_string(Device device);
NEARCODE_API std::string to_string(Route route);
NEARCODE_API std::string to_string(Precision precision);

// The inverses of `to_string`, in any letter case. They throw InvalidInput with the names allowed.
NEARCODE_API ElementType parse_element_type(std::string_view name);
NEARCODE_API Metric parse_metric(std::string_view name);
NEARCODE_API Device parse_device(std::string_view name);  ///< auto, cpu, cuda or cuda:N
NEARCODE_API Route parse_route(std::string_view name);
NEARCODE_API Precision parse_precision(std::string_view name);

/// A count of bytes such as "4096", "256M", "1.5G" or "16GiB". K, M, G and T are powers of 1024.
NEARCODE_API std::size_t parse_bytes(std::string_view text);

NEARCODE_API std::string_view version();

}  // namespace nearcode

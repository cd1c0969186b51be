// Rows picked from several sources, as runs: what merging segments, saving and `get` have in common.
#pragma once

#include <span>
#include <vector>

#include "index/file/writer.hpp"
#include "index/live/segment.hpp"

namespace nearcode::live {

/// The narrowest of a type itself, float32 and float64 that holds every value of both.
ElementType common_type(ElementType one, ElementType other);

struct Selection {
  std::vector<Vectors> sources = {};
  std::vector<kernels::Run> runs = {};
  std::int32_t rows = 0;

  void append(std::int32_t source, std::int32_t first, std::int32_t count);

  /// Writes `count` rows from `first` on as dense rows in any memory. The site must be able to read the
  /// sources, and `type` must hold their values. It is complete on return.
  void copy(const engine::Site& site, std::int64_t first, std::int64_t count, void* to, ElementType type,
            Device memory) const;

  /// Makes all the rows a section of a file.
  void write(const engine::Site& site, ElementType type, std::string_view section,
             file::Writer& writer) const;
};

/// Rows with their ids and labels, all of which but the rows themselves are in host memory.
struct TaggedRows {
  Vectors rows;
  kernels::IdView ids;
  const std::int32_t* order = nullptr;   ///< the row of each id; null if that is its position
  const std::int64_t* labels = nullptr;  ///< by row
  const std::uint32_t* live = nullptr;
  const lists::Coding* coding = nullptr;  ///< in an approximate index
};

TaggedRows tagged_rows(const Body& body, const std::uint32_t* live);
std::vector<TaggedRows> tagged_rows(std::span<const Segment> segments);

/// The live rows of some sources, in order of id.
struct Merged {
  explicit Merged(std::span<const TaggedRows> sources);

  Selection selection;
  SortedIds ids;
  std::vector<std::int64_t> labels;
};

}  // namespace nearcode::live

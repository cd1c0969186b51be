// Which rows a query may be given, as plain pointers into the memory of the device that searches.
#pragma once

#include <cstdint>

#include "kernels/portable.hpp"

namespace nearcode::kernels {

inline constexpr int mask_word_rows = 32;

/// A mask has a bit for each row, set if the row passes. Every row passes a null one.
NEARCODE_SHARED bool passes(const std::uint32_t* mask, std::int64_t row) {
  const auto place = static_cast<std::uint64_t>(row);
  return mask == nullptr || (mask[place / mask_word_rows] >> place % mask_word_rows & 1U) != 0;
}

/// The rows that the exhaustive pass takes a query through, in rising order. A *column* is a place in it.
struct RowList {
  const std::int32_t* rows;  ///< null if they are 0, 1, 2 and so on
  std::int32_t count;

  NEARCODE_SHARED std::int32_t operator[](std::int64_t column) const {
    return rows == nullptr ? static_cast<std::int32_t>(column) : rows[column];
  }
  NEARCODE_SHARED bool operator==(const RowList& other) const {
    return rows == other.rows && count == other.count;
  }
};

/// A *group* is the rows and the queries that have one label.
struct Selection {
  const std::uint32_t* mask = nullptr;
  const std::int32_t* query_groups = nullptr;

  /// For a range search with groups, which tests each row that it finds.
  const std::int32_t* row_groups = nullptr;

  /// For a search that visits no other rows than these: `longest` of them, or with groups those from
  /// `starts[group]` to `starts[group + 1]`, which are at most `longest`.
  const std::int32_t* members = nullptr;
  const std::int32_t* starts = nullptr;
  std::int32_t longest = 0;

  [[nodiscard]] NEARCODE_SHARED bool admits(std::int64_t query, std::int32_t row) const {
    return passes(mask, row) && (row_groups == nullptr || row_groups[row] == query_groups[query]);
  }

  /// The most columns of any query, in an index of `rows`.
  [[nodiscard]] NEARCODE_SHARED std::int64_t columns(std::int64_t rows) const {
    return members == nullptr ? rows : longest;
  }

  [[nodiscard]] NEARCODE_SHARED RowList list_of(std::int64_t query, std::int64_t rows) const {
    if (starts == nullptr) return {members, static_cast<std::int32_t>(columns(rows))};
    const std::int32_t* start = starts + query_groups[query];
    return {members + start[0], start[1] - start[0]};
  }

  /// For the queries from `first` on.
  [[nodiscard]] Selection from_query(std::int64_t first) const {
    Selection rest = *this;
    if (query_groups != nullptr) rest.query_groups += first;
    return rest;
  }
};

}  // namespace nearcode::kernels

// Files of neighbour lists: ground truth, and the results of other tools (docs/evaluation.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "nearcode/error.hpp"

namespace nearcode::datasets {

/// A list of ids for each query, end to end.
struct NeighborLists {
  std::filesystem::path path;              ///< for messages
  std::vector<std::int64_t> starts = {0};  ///< of each list, and then the end of the last
  std::vector<std::int64_t> ids = {};      ///< -1 pads a list
  std::vector<double> distances = {};      ///< in the publisher's convention; empty if there are none
  bool is_range = false;  ///< the lists hold every row within a radius, so they have any length and order

  [[nodiscard]] std::int64_t queries() const { return std::ssize(starts) - 1; }
  [[nodiscard]] std::span<const std::int64_t> of(std::int64_t query) const {
    return {ids.data() + starts[query], ids.data() + starts[query + 1]};
  }
};

/// The lists of a dense matrix of ids with `k` columns.
NEARCODE_API NeighborLists lists_of(std::vector<std::int64_t> ids, std::int64_t k);

/// Reads the `neighbors` of an HDF5 file, or a matrix of ids in any format of vectors. A name from the bin
/// family, or one with no known ending, is taken for one of big-ann's layouts, which the size tells apart.
/// If only the first lists are `needed`, it may stop after them, and a matrix may be cut off there.
NEARCODE_API NeighborLists read_neighbors(const std::filesystem::path& path,
                                          std::optional<std::int64_t> needed = {});

}  // namespace nearcode::datasets

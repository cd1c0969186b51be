#include "datasets/neighbors.hpp"

#include <fmt/format.h>

#include <cmath>
#include <optional>
#include <utility>

#include "datasets/benchmark_file.hpp"
#include "datasets/file.hpp"
#include "datasets/layout.hpp"
#include "datasets/oracle.hpp"
#include "nearcode/datasets.hpp"

namespace nearcode::datasets {
namespace {

/// Ids, counts and distances all have this size in big-ann's layouts.
constexpr std::uint64_t field_bytes = 4;

template <class Stored, class Value>
std::vector<Value> read_fields(const InputFile& file, std::uint64_t offset, std::uint64_t count) {
  std::vector<Stored> stored(count);
  file.read(offset, count * field_bytes, stored.data());
  return {stored.begin(), stored.end()};
}

/// Whether the file ends with `count` ids from `offset` on, with or without as many distances after them.
bool ends_with_lists(const InputFile& file, std::uint64_t offset, std::uint64_t count) {
  if (offset > file.size() || count > file.size()) return false;
  return file.size() - offset == count * field_bytes || file.size() - offset == 2 * count * field_bytes;
}

std::vector<double> distances_at(const InputFile& file, std::uint64_t offset) {
  return read_fields<float, double>(file, offset, (file.size() - offset) / field_bytes);
}

/// The number of queries, k, the ids and perhaps the distances. cuVS may write the counts in 64 bits.
template <class Count>
std::optional<NeighborLists> read_nearest(const InputFile& file) {
  constexpr std::uint64_t offset = 2 * sizeof(Count);
  if (file.size() < offset) return {};
  const std::uint64_t queries = file.field<Count>(0);
  const std::uint64_t k = file.field<Count>(sizeof(Count));
  if (k == 0 || k > max_rows || queries > file.size() / k) return {};
  if (!ends_with_lists(file, offset, queries * k)) return {};
  NeighborLists lists = lists_of(read_fields<std::int32_t, std::int64_t>(file, offset, queries * k), k);
  lists.distances = distances_at(file, offset + queries * k * field_bytes);
  return lists;
}

/// The number of queries, the total, a count for each query, the ids and perhaps the distances.
std::optional<NeighborLists> read_range(const InputFile& file) {
  const std::uint64_t queries = file.field<std::uint32_t>(0);
  const std::uint64_t total = file.field<std::uint32_t>(field_bytes);
  const std::uint64_t offset = (2 + queries) * field_bytes;
  if (!ends_with_lists(file, offset, total)) return {};
  NeighborLists lists{.path = {}, .is_range = true};
  for (const std::int64_t count : read_fields<std::uint32_t, std::int64_t>(file, 2 * field_bytes, queries)) {
    lists.starts.push_back(lists.starts.back() + count);
  }
  if (std::cmp_not_equal(lists.starts.back(), total)) {
    refuse(file.path(),
           fmt::format("it has the size of a range search with {} results, but its counts add up "
                       "to {}",
                       total, lists.starts.back()));
  }
  lists.ids = read_fields<std::int32_t, std::int64_t>(file, offset, total);
  lists.distances = distances_at(file, offset + total * field_bytes);
  return lists;
}

NeighborLists read_big_ann(const InputFile& file) {
  file.require_header(2 * field_bytes);
  for (const auto read : {read_nearest<std::uint32_t>, read_nearest<std::uint64_t>, read_range}) {
    if (std::optional<NeighborLists> lists = read(file)) return *std::move(lists);
  }
  refuse(
      file.path(),
      fmt::format("its header states {} queries and {} ids, but its {} bytes fit none of big-ann's layouts "
                  "for those, so it is cut short or is not a file of neighbours{}",
                  file.field<std::uint32_t>(0), file.field<std::uint32_t>(field_bytes), file.size(),
                  guess_content(file, Family::bin)));
}

std::vector<double> values_of(const Vectors& vectors) {
  std::vector<double> values;
  values.reserve(vectors.rows * vectors.dimension);
  WideVector wide;
  for (std::int64_t row = 0; row < vectors.rows; ++row) {
    wide.load(vectors, row);
    values.insert(values.end(), wide.values.begin(), wide.values.end());
  }
  return values;
}

NeighborLists read_matrix(const std::filesystem::path& path, const ReadOptions& options) {
  const LoadedVectors matrix = load_vectors(with_dataset(path, "neighbors"), options);
  const std::int64_t k = matrix.vectors.dimension;
  // From here on, the type that they arrived in may have rounded them.
  const double too_large = matrix.vectors.type == ElementType::float64 ? 0x1p53 : 0x1p24;
  std::vector<std::int64_t> ids;
  ids.reserve(matrix.vectors.rows * k);
  for (const double value : values_of(matrix.vectors)) {
    if (value != std::floor(value) || std::fabs(value) >= too_large) {
      refuse(path, fmt::format("row {} holds {}; expected ids, which are whole numbers below {:.0f}",
                               std::ssize(ids) / k, value, too_large));
    }
    ids.push_back(static_cast<std::int64_t>(value));
  }
  NeighborLists lists = lists_of(std::move(ids), k);
  if (const auto distances = beside_neighbors(path, "distances")) {
    lists.distances = values_of(load_vectors(*distances, options).vectors);
    if (lists.distances.size() != lists.ids.size()) {
      refuse(*distances, fmt::format("it holds {} values; expected one for each of the {} ids",
                                     lists.distances.size(), lists.ids.size()));
    }
  }
  return lists;
}

}  // namespace

NeighborLists lists_of(std::vector<std::int64_t> ids, std::int64_t k) {
  NeighborLists lists{.path = {}, .ids = std::move(ids)};
  for (std::int64_t end = k; end <= std::ssize(lists.ids); end += k) lists.starts.push_back(end);
  return lists;
}

NeighborLists read_neighbors(const std::filesystem::path& path, std::optional<std::int64_t> needed) {
  const std::optional<Format> format = format_of(locate(path).file);
  const bool is_big_ann = !format || (format->family == Family::bin && !format->is_gzip);
  NeighborLists lists = is_big_ann ? read_big_ann(InputFile(path)) : read_matrix(path, {.row_limit = needed});
  lists.path = path;
  return lists;
}

}  // namespace nearcode::datasets

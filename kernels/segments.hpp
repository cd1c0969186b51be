// The arithmetic of an index that is made of segments, for the host and the device: finding ids, copying runs
// of rows, merging the segments' results, and taking a row out of its own.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/distance.hpp"
#include "kernels/selection.hpp"

namespace nearcode::kernels {

inline constexpr int most_segments = 20;

/// The rising ids of a segment's rows.
struct IdView {
  const std::int64_t* array = nullptr;  ///< null if they count up from `first`
  std::int64_t first = 0;
  std::int32_t count = 0;

  [[nodiscard]] NEARCODE_SHARED std::int64_t at(std::int64_t row) const {
    return array == nullptr ? first + row : array[row];
  }

  /// Gives each id its row, or -1.
  NEARCODE_SHARED void find(const std::int64_t* ids, int size, std::int32_t* rows) const {
    if (array == nullptr) {
      for (int i = 0; i < size; ++i)
        rows[i] = ids[i] >= first && ids[i] - first < count ? static_cast<std::int32_t>(ids[i] - first) : -1;
      return;
    }
    for (int i = 0; i < size; ++i) rows[i] = 0;
    find_within(count, ids, size, rows);
  }

  /// The same in an array, where each id can only be among the `span` rows from `rows[i]` on.
  NEARCODE_SHARED void find_within(std::int32_t span, const std::int64_t* ids, int size,
                                   std::int32_t* rows) const {
    narrow(span, ids, size, rows);
    for (int i = 0; i < size; ++i) rows[i] = array[rows[i]] == ids[i] ? rows[i] : -1;
  }

  /// Moves each row on to the last of those that is not above its id. The searches advance in step and never
  /// branch, so their cache misses overlap.
  NEARCODE_SHARED void narrow(std::int32_t span, const std::int64_t* ids, int size,
                              std::int32_t* rows) const {
    for (std::int32_t left = span; left > 1; left -= left / 2) {
      for (int i = 0; i < size; ++i)
        rows[i] += left / 2 & -static_cast<int>(array[rows[i] + left / 2] <= ids[i]);
    }
  }
};

NEARCODE_SHARED std::uint32_t bit_of(std::int32_t row) { return 1U << (row % mask_word_rows); }

/// Whether a row that `IdView::find` gave is there. `live` is null if none was removed.
NEARCODE_SHARED bool is_live(const std::uint32_t* live, std::int32_t row) {
  return row >= 0 && passes(live, row);
}

/// Sets or clears the bits of the live rows with the listed ids.
struct Marking {
  const std::int64_t* ids;
  std::int64_t count;
  IdView of_rows;
  const std::uint32_t* live;
  std::uint32_t* bits;
  bool sets;
};

/// Consecutive rows of one source. It ends where the next run starts.
struct Run {
  std::int32_t to;
  std::int32_t source;
  std::int32_t from;
};

/// Makes `count` dense rows, from row `first` of the runs on.
struct RowCopy {
  Vectors sources[most_segments + 1];
  const Run* runs = nullptr;
  std::int32_t run_count = 0;
  std::int64_t first = 0;
  std::int64_t count = 0;
  void* to = nullptr;
  ElementType type = ElementType::float32;  ///< a source's own, float32 or float64

  /// Copies the values `lane`, `lane + lanes` and so on of a row.
  NEARCODE_SHARED void copy(std::int64_t row, int lane, int lanes) const {
    const Run* run = runs;
    for (std::int32_t left = run_count; left > 1; left -= left / 2)
      run += run[left / 2].to <= first + row ? left / 2 : 0;
    const Vectors& source = sources[run->source];
    const std::int64_t dimension = source.dimension;
    const std::int64_t stride = source.column_stride;
    with_elements(source.data, source.type, [&]<class T>(const T* values) {
      values += (run->from + first + row - run->to) * source.row_stride;
      const auto fill = [&]<class To>(To* out) {
        for (std::int64_t i = lane; i < dimension; i += lanes) {
          if constexpr (std::is_same_v<T, To>) {
            out[i] = values[i * stride];
          } else {
            out[i] = static_cast<To>(widen(values[i * stride]));
          }
        }
      };
      if (type == source.type) return fill(static_cast<T*>(to) + row * dimension);
      if (type == ElementType::float32) return fill(static_cast<float*>(to) + row * dimension);
      fill(static_cast<double*>(to) + row * dimension);
    });
  }
};

/// Merges the segments' nearest rows by key and then by id.
struct Merge {
  struct List {
    const double* distances;  ///< those of `without_root(metric)`; `k` for each query
    const std::int64_t* rows;
    std::int64_t k;
    IdView ids;
  };

  List lists[most_segments] = {};
  int count = 0;
  std::int64_t columns = 0;  ///< the sum of the lists' k, or the results' k if that is more
  Metric metric = Metric::sqeuclidean;
  Results results;

  /// An entry's rank is its rank in its own list plus the entries before it in the others, so each is placed
  /// by itself. Padding is ordered by list, and the columns after the lists are padding too.
  NEARCODE_SHARED void place(std::int64_t query, std::int64_t column) const {
    int own = 0;
    std::int64_t rank = column;
    while (own < count && rank >= lists[own].k) rank -= lists[own++].k;
    if (own == count) return write(query, column, HUGE_VAL, -1);

    const std::int64_t entry = query * lists[own].k + rank;
    const double key = key_at(own, entry);
    const std::int64_t row = lists[own].rows[entry];
    const std::int64_t id = row < 0 ? -1 : lists[own].ids.at(row);
    for (int other = 0; other < count && rank < results.k; ++other) {
      const List& list = lists[other];
      std::int64_t before = 0;
      for (std::int64_t end = other == own ? 0 : list.k; before < end;) {
        const std::int64_t middle = (before + end) / 2;
        const double its_key = key_at(other, query * list.k + middle);
        const bool is_before = its_key != key ? its_key < key
                               : row < 0      ? other < own
                                              : list.ids.at(list.rows[query * list.k + middle]) < id;
        is_before ? before = middle + 1 : end = middle;
      }
      rank += before;
    }
    write(query, rank, key, id);
  }

  [[nodiscard]] NEARCODE_SHARED double key_at(int list, std::int64_t entry) const {
    return distance_of(without_root(metric), lists[list].distances[entry]);  // which is its own inverse
  }

  NEARCODE_SHARED void write(std::int64_t query, std::int64_t rank, double key, std::int64_t id) const {
    if (rank >= results.k) return;
    write_result(results, metric, query, rank, {key, 0});
    results.ids[query * results.k + rank] = id;
  }
};

/// Closes up lists of k + 1 to lists of k, without each query's own id. That is missing from a list when
/// duplicates with lower ids or larger inner products fill it, and then the last goes.
struct Exclusion {
  Results from;
  IdView own;
  Results to;

  /// Writes the ranks `lane`, `lane + lanes` and so on of a query.
  NEARCODE_SHARED void copy(std::int64_t query, int lane, int lanes) const {
    const std::int64_t* ids = from.ids + query * from.k;
    std::int64_t skipped = 0;
    while (skipped < to.k && ids[skipped] != own.at(query)) ++skipped;
    const auto fill = [&]<class Distance>(Distance* distances) {
      for (std::int64_t rank = lane; rank < to.k; rank += lanes) {
        const std::int64_t source = query * from.k + rank + (rank < skipped ? 0 : 1);
        to.ids[query * to.k + rank] = from.ids[source];
        distances[query * to.k + rank] = static_cast<const Distance*>(from.distances)[source];
      }
    };
    if (to.distance_type == ElementType::float64) return fill(static_cast<double*>(to.distances));
    fill(static_cast<float*>(to.distances));
  }
};

}  // namespace nearcode::kernels

// The tasks of k-means that read and copy rows. tasks.hpp says what a task and a team are.
#pragma once

#include "kernels/distance.hpp"

namespace nearcode::kernels::kmeans {

/// What a task is run over: each of `items` items in each of `problems` problems.
struct Extent {
  std::int64_t problems = 1;
  std::int64_t items = 0;
  std::int64_t dimension = 0;
  ElementType type = ElementType::float32;  ///< the task's `Value`: float32 or float64
};

/// The finaliser of SplitMix64. All of training's chance comes from it.
NEARCODE_SHARED std::uint64_t mix(std::uint64_t bits) {
  bits += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27U) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31U;
}

/// A number below `limit`, which is at most 2^32.
NEARCODE_SHARED std::int64_t draw(std::uint64_t from, std::int64_t limit) {
  return static_cast<std::int64_t>((mix(from) >> 32U) * static_cast<std::uint64_t>(limit) >> 32U);
}

/// One row from each of `count` runs of `parts` rows, starting at run `first`. Each run is dealt to the parts
/// from a random place, so the parts of one salt hold every row once, and each is a fair sample of rows that
/// are sorted or periodic.
struct Batch {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t parts = 1;
  std::int64_t part = 0;
  std::uint64_t salt = 0;
  std::int64_t origin = 0;  ///< the row that `row` counts from, where a rank holds only some

  [[nodiscard]] NEARCODE_SHARED std::int64_t row(std::int64_t place) const {
    const std::int64_t run = first + place;
    const std::int64_t within = part + draw(salt + run, parts);
    return run * parts + (within < parts ? within : within - parts) - origin;
  }

  friend bool operator==(const Batch&, const Batch&) = default;
};

/// Rows of the task's `Value` with a column stride of 1, and their weights.
struct Chunk {
  VectorSets rows;
  const double* weights = nullptr;
  std::int64_t weight_stride = 0;
  std::int64_t first = 0;  ///< the place of its first row in the batch

  template <class Value>
  [[nodiscard]] NEARCODE_SHARED const Value* row(std::int64_t problem, std::int64_t place) const {
    return static_cast<const Value*>(rows.first.data) + problem * rows.stride + place * rows.first.row_stride;
  }

  [[nodiscard]] NEARCODE_SHARED double weight(std::int64_t place) const {
    return weights == nullptr ? 1 : std::fabs(weights[place * weight_stride]);  // never -0
  }
};

template <class Team, class Value>
NEARCODE_SHARED double sum_of_squares(const Team& team, const Value* vector, std::int64_t dimension) {
  return team.sum(dimension, 0.0,
                  [&](double sum, std::int64_t i) { return AddProduct()(sum, vector[i], vector[i]); });
}

/// What gives a vector length 1, or 0 if it has no direction.
NEARCODE_SHARED double inverse_length(double squares) {
  return squares < least_squares_for_cosine ? 0 : 1 / std::sqrt(squares);
}

/// The key that a search would find, under cosine or else squared Euclidean distance.
template <class Team, class Value>
NEARCODE_SHARED double key_between(const Team& team, const Value* left, const Value* right,
                                   std::int64_t dimension, bool is_cosine) {
  const auto total = [&](auto add) {
    return team.sum(dimension, 0.0, [&](double sum, std::int64_t i) { return add(sum, left[i], right[i]); });
  };
  if (!is_cosine) return total(AddSquaredDifference());
  return cosine_distance(total(AddProduct()), sum_of_squares(team, left, dimension),
                         sum_of_squares(team, right, dimension));
}

/// Finds the first row, of any type and strides, with a value that is not acceptable or is below `least`.
struct Check : Extent {
  VectorSets rows;
  float least;
  std::uint64_t* from_bad;  ///< raised to the count of rows from that one to the end of the last problem

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t problem, std::int64_t item) const {
    unsigned faults = 0;
    with_elements(rows.first.data, rows.first.type, [&](const auto* values) {
      const auto* row = values + problem * rows.stride + item * rows.first.row_stride;
      team.each(dimension, [&](std::int64_t i) {
        const auto value = widen(row[i * rows.first.column_stride]);
        faults |= static_cast<unsigned>(!is_acceptable(value)) | static_cast<unsigned>(value < least);
      });
    });
    if (faults != 0) team.raise(from_bad, (problems - problem) * items - item);
  }
};

/// Copies a batch of rows, of any type and strides, to a dense array of (problems, items, dimension).
struct Gather : Extent {
  VectorSets rows;
  Batch batch;
  void* to;

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t problem, std::int64_t item) const {
    Value* copy = static_cast<Value*>(to) + (problem * items + item) * dimension;
    with_elements(rows.first.data, rows.first.type, [&](const auto* values) {
      const auto* row = values + problem * rows.stride + batch.row(item) * rows.first.row_stride;
      team.each(dimension, [&](std::int64_t i) {
        copy[i] = static_cast<Value>(widen(row[i * rows.first.column_stride]));
      });
    });
  }
};

/// Hashes each row's values. A row that may not be a seed, having no weight or no direction, gets 0.
struct Fingerprint : Extent {
  Chunk chunk;
  bool is_spherical;
  std::uint64_t* prints;

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t problem, std::int64_t item) const {
    const auto* row = chunk.row<Value>(problem, item);
    const std::uint64_t print = team.sum(dimension, std::uint64_t{0}, [&](std::uint64_t sum, std::int64_t i) {
      const double value = row[i] == 0 ? 0 : row[i];  // -0 equals 0
      return sum + mix(std::bit_cast<std::uint64_t>(value) ^ mix(i));
    });
    const bool is_lost = is_spherical && inverse_length(sum_of_squares(team, row, dimension)) == 0;
    if (team.leads()) prints[problem * items + item] = is_lost || chunk.weight(item) == 0 ? 0 : print | 1U;
  }
};

/// Adds up the weighted keys of each `dimension` rows. The host adds those totals in order.
struct AddLosses : Extent {
  Chunk chunk;
  const double* keys;
  double* totals;

  template <class Value, class Team>
  NEARCODE_SHARED void run(const Team& team, std::int64_t problem, std::int64_t item) const {
    const std::int64_t rows = chunk.rows.first.rows;
    const double total = team.sum(dimension, 0.0, [&](double sum, std::int64_t i) {
      const std::int64_t place = item * dimension + i;
      return place < rows ? std::fma(chunk.weight(place), keys[problem * rows + place], sum) : sum;
    });
    if (team.leads()) totals[problem * items + item] = total;
  }
};

}  // namespace nearcode::kernels::kmeans

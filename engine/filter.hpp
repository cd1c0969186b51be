// Searches of the rows that pass a mask, or that have the query's label.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/backend.hpp"
#include "engine/site.hpp"

namespace nearcode::engine {

/// Row r passes if bit `r % 32` of word `r / 32` is set. Bits past the last row do not matter.
struct Mask {
  const std::uint32_t* bits = nullptr;  ///< in the memory of the back end's device; null if every row passes
  std::int64_t count = 0;               ///< exactly how many rows pass, unless `bits` is null
};

inline std::int64_t mask_words(std::int64_t rows) {
  return divide_up<std::int64_t>(rows, kernels::mask_word_rows);
}

/// The rows of a back end, grouped by label. It takes eight bytes a row of the site's memory.
class Labels {
 public:
  /// `of_rows` is in host memory, and is not kept.
  Labels(const Site& site, std::span<const std::int64_t> of_rows);

  /// Groups are numbered from 0. The last is empty, and stands for every label that no row has.
  [[nodiscard]] std::int32_t group_of(std::int64_t label) const;

  /// In the site's memory.
  [[nodiscard]] kernels::RowList rows_of(std::int32_t group) const {
    return {members() + starts_[group], starts_[group + 1] - starts_[group]};
  }

  // The arrays of a kernels::Selection.
  [[nodiscard]] const std::int32_t* members() const { return arrays_.data(); }
  [[nodiscard]] const std::int32_t* row_groups() const { return members() + starts_.back(); }
  [[nodiscard]] const std::int32_t* starts() const { return row_groups() + starts_.back(); }

 private:
  std::vector<std::int64_t> labels_;  ///< rising
  std::vector<std::int32_t> starts_;
  Array<std::int32_t> arrays_;
};

struct Filter {
  Mask mask = {};
  const Labels* labels = nullptr;              ///< if set, a query is given only rows with its own label
  const std::int64_t* query_labels = nullptr;  ///< in host memory
};

/// How a search keeps to the rows that pass. All give the same results.
enum class Narrowing {
  automatic,
  masked,    ///< sweeps all the rows, and leaves the others out of thresholds and lists
  listed,    ///< computes the keys of those that pass, and of no others
  gathered,  ///< copies those that pass into a small index, and searches that
};

struct FilteredSearch {
  Filter filter = {};
  bool before_root = false;                    ///< distances are those of `kernels::without_root`
  Narrowing narrowing = Narrowing::automatic;  ///< forced by tests and measurements
};

/// As `search_view`. A query gets k results whenever k rows pass, and padding otherwise.
SearchReport search_filtered(const Context& context, const Backend& backend, const Vectors& queries,
                             const Results& results, const FilteredSearch& search);

/// For `search_stream`, which always sweeps all the rows.
inline Scope scope_of(const Mask& mask, bool before_root) {
  return {.selection = {.mask = mask.bits},
          .passing = mask.bits == nullptr ? max_rows : mask.count,
          .before_root = before_root};
}

}  // namespace nearcode::engine

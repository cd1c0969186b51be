// Searches of the rows that pass a mask, or that have the query's label.
#pragma once

#include <cstdint>

#include "engine/backend.hpp"
#include "engine/labels.hpp"

namespace nearcode::engine {

/// Row r passes if bit `r % 32` of word `r / 32` is set. Bits past the last row do not matter.
struct Mask {
  const std::uint32_t* bits = nullptr;  ///< in the memory of the back end's device; null if every row passes
  std::int64_t count = 0;               ///< exactly how many rows pass, unless `bits` is null
};

inline std::int64_t mask_words(std::int64_t rows) {
  return divide_up<std::int64_t>(rows, kernels::mask_word_rows);
}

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

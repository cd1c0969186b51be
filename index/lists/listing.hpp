// A segment of an approximate index: its back end of lists, and what it keeps beside that.
#pragma once

#include "engine/backend.hpp"
#include "index/lists/quantizer.hpp"

namespace nearcode::lists {

struct Listing {
  Coding coding;
  /// The back end's own; or with a codec those in host memory, which are none unless they are kept.
  Held rows;
  /// The fewest rows that 0, 1, 2 and more lists have.
  std::vector<std::int64_t> fewest_rows;
  engine::Array<float> gpu_rotation;
};

struct ListedRows {
  std::shared_ptr<const Listing> listing;  ///< must outlive the back end
  std::unique_ptr<engine::Backend> backend;
};

/// As `choose_device`, but a free choice passes over a GPU that cannot search lists.
Device choose_list_device(const Context& context, std::int64_t rows, std::int64_t dimension, Device memory,
                          const IndexOptions& options);

/// `rows` are kept as they are if `options` say to borrow and that is possible. With a codec and without
/// `keep_rows`, only their dimension is read.
ListedRows list_rows(const Context& context, const Quantizer& quantizer, Held rows, Coding coding,
                     Device memory, const IndexOptions& options);

}  // namespace nearcode::lists

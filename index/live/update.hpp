// Makes the next snapshot from the present one.
#pragma once

#include <span>

#include "index/live/snapshot.hpp"

namespace nearcode::live {

/// What an approximate index has learned, and made of its first rows.
struct Learned {
  std::shared_ptr<const lists::Quantizer> quantizer = {};
  lists::Coding coding = {};
};

Snapshot first_snapshot(const Context& context, const Vectors& rows, const IndexOptions& options,
                        const RowTags& tags);

/// The same from a file, which has what was learned, if anything. The settings are left to the caller.
Snapshot loaded_snapshot(const Context& context, const Vectors& rows, const IndexOptions& options,
                         const RowTags& tags, const Learned& learned);

/// `first_id` gets the id of the first new row.
Snapshot with_rows(const Context& context, Snapshot snapshot, const Vectors& rows, const RowTags& tags,
                   IfPresent if_present, std::int64_t& first_id);

Snapshot without_ids(const Context& context, Snapshot snapshot, std::span<const std::int64_t> ids);

}  // namespace nearcode::live

// What an approximate index adds to the file of an exact one (docs/saved-files.md).
#pragma once

#include "index/file/reader.hpp"
#include "index/file/writer.hpp"
#include "index/live/saved.hpp"
#include "index/live/selection.hpp"
#include "index/live/update.hpp"

namespace nearcode::lists {

/// `rows` are those of the snapshot's segments, in order of id.
void write(const Context& context, const live::Snapshot& snapshot, const live::Selection& rows,
           file::Writer& writer);

/// Fills in what the file says of lists, a codec and their settings, if anything.
void describe(const file::Reader& reader, live::SavedIndex& saved);

/// With `maps` the codes stay in the file, and keep `reader` alive.
live::Learned read(const Context& context, const std::shared_ptr<const file::Reader>& reader,
                   const live::SavedIndex& saved, bool maps);

}  // namespace nearcode::lists

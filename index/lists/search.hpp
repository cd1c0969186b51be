// The searches of an approximate index. The arguments have been checked.
#pragma once

#include "index/live/filtered.hpp"

namespace nearcode::lists {

/// Throws InvalidInput for settings that are out of range, or that the index has no use for.
void check_probing(const live::Snapshot& snapshot, const Probing& probing);

/// As `live::search`.
SearchReport search(const live::Filtered& filtered, const Vectors& queries, const Results& results,
                    std::int64_t first_query);

/// An exact index that borrows the rows of `snapshot`; that itself, if it is exact.
std::shared_ptr<const live::Snapshot> exact_twin(const Context& context,
                                                 const std::shared_ptr<const live::Snapshot>& snapshot);

}  // namespace nearcode::lists

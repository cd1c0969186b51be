// The first stage of an approximate search: the nearest rows, or codes, of the probed lists of all segments.
// The answer does not depend on how the rows are cut into segments, or the queries into batches.
#pragma once

#include "index/live/search.hpp"

namespace nearcode::lists {

/// Those of the snapshot that have rows that pass, or one if none does.
using Targets = std::span<const live::Filtered::Target>;

std::int64_t passing_rows(Targets targets);

/// How many queries to take at once, if each has so many candidates in host memory.
std::int64_t batch_queries(const Site& site, const live::Snapshot& snapshot, std::int64_t candidates);

/// Searches `probes` lists, or all if that is 0. A query that finds fewer than `wanted` rows there, of those
/// that pass, is searched again with twice as many. `queries` are one batch, and errors count them from 0.
SearchReport probe(const Site& site, const live::Snapshot& snapshot, Targets targets, const Vectors& queries,
                   const Results& results, std::int64_t probes, std::int64_t wanted);

}  // namespace nearcode::lists

// The search pipeline, written once for every back end.
#pragma once

#include <functional>

#include "engine/backend.hpp"
#include "nearcode/index.hpp"

namespace nearcode::engine {

/// Searches queries that are in memory. The arguments have been checked.
SearchReport search_view(const Context& context, const Backend& backend, const Vectors& queries,
                         const Results& results, const Scope& scope = {});

/// Searches from a source to a sink. The arguments have been checked, and the scope has no groups.
SearchReport search_stream(const Context& context, const Backend& backend, Source& source, std::int64_t k,
                           Sink& sink, const Scope& scope = {});

/// Takes the number of a batch's first query, and the batch in host memory.
using BatchWork =
    std::function<void(std::int64_t first_query, const Vectors& queries, const Results& results)>;

/// The lanes of `search_stream`, around any work on `device`. For a GPU, several threads call `work` at once.
void stream_batches(const Context& context, Device device, Source& source, std::int64_t k, Sink& sink,
                    const BatchWork& work);

/// Counts the queries of `part` in the pass of `total` with the same route and precision, or in a new one.
void add_report(SearchReport& total, const SearchReport& part);

}  // namespace nearcode::engine

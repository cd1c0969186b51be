// The search pipeline, written once for every back end.
#pragma once

#include "engine/backend.hpp"
#include "nearcode/index.hpp"

namespace nearcode::engine {

/// Searches queries that are in memory. The arguments have been checked.
SearchReport search_view(const Context& context, const Backend& backend, const Vectors& queries,
                         const Results& results, const Scope& scope = {});

/// Searches from a source to a sink. The arguments have been checked, and the scope has no groups.
SearchReport search_stream(const Context& context, const Backend& backend, Source& source, std::int64_t k,
                           Sink& sink, const Scope& scope = {});

}  // namespace nearcode::engine

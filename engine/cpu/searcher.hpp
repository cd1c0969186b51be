#pragma once

#include <memory>

#include "engine/backend.hpp"
#include "engine/cpu/list_rows.hpp"
#include "engine/cpu/rows.hpp"

namespace nearcode::engine::cpu {

/// Throws OutOfMemory if the budget cannot hold the scratch for one query.
std::unique_ptr<Searcher> make_searcher(const Context& context, const Rows& rows, const Job& job);
std::unique_ptr<Searcher> make_searcher(const Context& context, const Lists& lists, const Job& job);

}  // namespace nearcode::engine::cpu

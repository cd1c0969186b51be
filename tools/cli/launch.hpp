// The start and the end of a run that `mpirun` has launched as several ranks (docs/shards.md).
#pragma once

#include <map>
#include <string>
#include <vector>

#include "nearcode/context.hpp"

namespace nearcode {
class Ranks;
}

namespace nearcode::cli {

/// The words of a command line, by the option that took them.
using GivenOptions = std::map<std::string, std::vector<std::string>>;

/// Under `mpirun` it starts MPI, and refuses what cannot be divided among ranks. Otherwise it does nothing.
void join_ranks(const std::string& command, const GivenOptions& given);

/// Whether this is one of several ranks.
bool is_sharded();

/// Those, or this process alone.
Ranks& ranks();

/// Whether every rank has the same text. It is a collective.
bool all_agree_on(const std::string& text);

/// The options with this rank's share of its machine's GPUs and cores.
ContextOptions for_this_rank(ContextOptions options);

/// Ends a sharded run. The lowest rank that failed prints its message, and all return its exit code.
int leave_ranks(int exit_code, const char* message);

}  // namespace nearcode::cli

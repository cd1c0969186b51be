// A rank's part of a file of vectors, and its part in a search.
#pragma once

#include <functional>

#include "nearcode/ranks.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/launch.hpp"

namespace nearcode::cli {

struct Part {
  datasets::LoadedVectors loaded;
  std::int64_t first = 0;
  std::int64_t total = 0;  ///< the rows of all ranks
};

/// Reads this rank's run of the rows and no others. A process on its own reads them all.
Part load_part(std::string_view role, const InputArguments& input);

/// Up to `most` evenly spaced rows from those of all ranks, held in `memory`. It is a collective.
Vectors pool_spread(const Part& part, std::int64_t most, std::vector<std::int64_t>& memory);

class ShardedBase {
 public:
  explicit ShardedBase(const SearchArguments& arguments);

  /// Builds the index, and has `take_part` search or serve.
  void search(Metric metric, const std::function<SearchReport(const ShardedIndex&)>& take_part) const;

  const Context context;
  const Part part;

 private:
  const SearchArguments& arguments_;
};

/// `search` on every rank but 0, which alone reads the queries and writes.
void serve_search(const SearchArguments& arguments);

}  // namespace nearcode::cli

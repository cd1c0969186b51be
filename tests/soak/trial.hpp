// One seed's problem, put to the library in one of many ways and compared with the oracle bit for bit.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "tests/support/routes.hpp"

namespace nearcode::tests {

/// How many trials had each trait.
using Tally = std::map<std::string, std::int64_t>;

/// What a thread keeps from trial to trial. Its memory is dirty from the earlier ones, as a caller's would
/// be.
class Worker {
 public:
  /// Its work on a GPU is ordered on `stream`.
  Worker(std::vector<Forcing> routes, CUstream_st* stream) : routes_(std::move(routes)), stream_(stream) {}

  /// What went wrong, if anything.
  std::optional<std::string> run(std::uint64_t seed);

  [[nodiscard]] const Tally& tally() const { return tally_; }

 private:
  friend class Trial;

  /// Those whose budget is 0 or a power of two are kept, since they are slow to make.
  Context context(Device device, std::size_t budget, int threads);

  std::vector<Forcing> routes_;
  CUstream_st* stream_;
  std::map<std::pair<std::size_t, int>, Context> contexts_;
  Tally tally_;
};

}  // namespace nearcode::tests

// Which of the library's kernels this program has launched, as seen by wrappers of the CUDA runtime.
#pragma once

#include <string>
#include <vector>

namespace nearcode::tests {

/// Each instance of a template counts. CUB's own kernels do not.
struct Launches {
  std::vector<std::string> launched;
  std::vector<std::string> missed;
  int early_starts_in_cub = 0;  ///< launches that may begin before the last kernel has ended
};

Launches launches();

}  // namespace nearcode::tests

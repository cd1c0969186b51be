// The target of a saved codec or index, checked before the work that leads to it, which may be long.
#pragma once

#include <unistd.h>

#include <filesystem>

#include "datasets/file.hpp"
#include "nearcode/error.hpp"

namespace nearcode::cli {

inline void require_savable(const std::filesystem::path& output) {
  if (output == "-") throw InvalidInput("the output is '-'; expected the name of a file");
  if (::access(std::filesystem::absolute(output).parent_path().c_str(), W_OK) != 0)
    datasets::fail_to("write", output.native());
}

}  // namespace nearcode::cli

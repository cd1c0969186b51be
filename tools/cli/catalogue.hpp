// The standard sets, and how one is downloaded.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "nearcode/types.hpp"

namespace nearcode::cli {

struct RemoteFile {
  std::string address;
  std::uint64_t first_bytes = 0;  ///< 0: all of it
  std::string suffix = {};        ///< added to the name that the address ends in

  [[nodiscard]] std::string published_name() const { return address.substr(address.rfind('/') + 1); }
  [[nodiscard]] std::string name() const { return published_name() + suffix; }
};

struct StandardSet {
  std::string name;
  std::int64_t rows;
  std::int64_t dimension;
  std::int64_t queries;
  Metric metric;
  std::vector<RemoteFile> files;  ///< as `eval` takes them: one HDF5 file, or the base, queries and truth
};

std::vector<StandardSet> standard_sets();

/// Makes `folder` with the set's files, which curl fetches. It appears once they have all come and have the
/// set's shape; after a failure, or when `should_stop` returns true, nothing is left behind.
void download(const StandardSet& set, const std::filesystem::path& folder,
              const std::function<bool()>& should_stop);

}  // namespace nearcode::cli

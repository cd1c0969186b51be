#pragma once

#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace nearcode::fuzz {

struct Target {
  /// Returns whether the parser accepted the input. A fault ends the process.
  bool (*run)(std::string_view input);
  /// Inputs that `run` accepts, for the fuzzer to start from.
  std::vector<std::string> (*seeds)();
  /// A change that knows the input's structure, for use beside libFuzzer's own.
  std::string (*mutate)(std::string_view input, std::minstd_rand& random) = nullptr;
};

extern const Target npy;
extern const Target binary;    ///< vecs, bin and IDX
extern const Target text;      ///< its dialects and labels
extern const Target ids;       ///< lists of ids, and of neighbours
extern const Target metadata;  ///< HDF5's heap; the names of files, codecs, devices and sizes
extern const Target saved;     ///< indexes and codecs

}  // namespace nearcode::fuzz

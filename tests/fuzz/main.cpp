// usage: fuzzer --TARGET FOLDER [libFuzzer's options]   adds the seeds to the folder, and fuzzes from there
//        fuzzer --TARGET FILE                           runs one input again
#include <fmt/format.h>

#include <fstream>
#include <map>

#include "tests/fuzz/support.hpp"
#include "tests/fuzz/targets.hpp"

namespace {

using namespace nearcode::fuzz;

Target target;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's names and types

/// libFuzzer passes over options that start with two dashes.
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  const std::map<std::string_view, Target> targets = {{"--npy", npy},           {"--binary", binary},
                                                      {"--text", text},         {"--ids", ids},
                                                      {"--metadata", metadata}, {"--saved", saved}};
  require(*count > 2 && targets.contains((*words)[1]), "the arguments are --TARGET, then a folder or a file");
  target = targets.at((*words)[1]);
  const std::filesystem::path corpus = (*words)[2];
  if (!is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : target.seeds()) {
    const std::filesystem::path path = corpus / fmt::format("seed-{}", number++);
    std::ofstream(path, std::ios::binary) << seed;
    require(target.run(seed), fmt::format("{} is accepted", path.native()));
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerMutate(char* bytes, std::size_t size, std::size_t room);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* bytes, std::size_t size, std::size_t room,
                                               unsigned seed) {
  std::minstd_rand random(seed);
  if (target.mutate == nullptr || random() % 4 == 0) return LLVMFuzzerMutate(bytes, size, room);
  return target.mutate({bytes, size}, random).copy(bytes, room);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  target.run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}

// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)

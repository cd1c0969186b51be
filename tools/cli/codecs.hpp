// The commands `train`, `encode` and `decode`.
#pragma once

#include "nearcode/codec.hpp"
#include "tools/cli/commands.hpp"

namespace nearcode::cli {

struct TrainArguments {
  ContextOptions context;
  InputArguments vectors;
  std::filesystem::path output;
  std::optional<CodecSpec> spec;  ///< without one it is k-means
  CodecOptions options;           ///< its seed serves both
  std::int64_t centroids = 0;
  std::int64_t iterations = -1;
  bool is_spherical = false;
};

/// For `encode` and `decode`.
struct CodingArguments {
  ContextOptions context;
  std::filesystem::path codec;
  InputArguments input;
  std::filesystem::path output;
  int stages = 0;
};

void run_train(const TrainArguments& arguments);
void run_encode(const CodingArguments& arguments);
void run_decode(const CodingArguments& arguments);

/// `info` on a codec's file.
void describe_codec(const std::filesystem::path& path);

}  // namespace nearcode::cli

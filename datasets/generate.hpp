// Seeded vectors for the demo, tests and benchmarks: dense, row-major, and the same on any number of cores.
// Two seeds give independent draws from one distribution, so use one for the base and another for the
// queries.
#pragma once

#include <cstdint>
#include <vector>

#include "nearcode/error.hpp"

namespace nearcode::datasets {

/// Standard normal values, with no structure for a search to exploit.
NEARCODE_API std::vector<float> gauss(std::int64_t rows, std::int64_t dimension, std::uint64_t seed);

/// Like text embeddings: unit vectors around 1,000 centres, with a decaying spectrum and a common offset.
/// The clusters are cleaner than real ones, so they suit timing but not judging recall.
NEARCODE_API std::vector<float> embed(std::int64_t rows, std::int64_t dimension, std::uint64_t seed);

/// Like SIFT descriptors: clustered whole numbers from 0 to 255, many of them small, in rows of length near
/// 512.
NEARCODE_API std::vector<float> sift_like(std::int64_t rows, std::int64_t dimension, std::uint64_t seed);

}  // namespace nearcode::datasets

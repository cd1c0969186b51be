// Codecs on host memory, and what their layouts say that they should give.
#pragma once

#include "nearcode/codec.hpp"
#include "tests/support/routes.hpp"

namespace nearcode::tests {

using Bytes = std::vector<std::uint8_t>;

/// Runs on the CPU and on a GPU.
class CodecTest : public RouteTest {
 protected:
  static Codec train(const Vectors& rows, std::string_view spec, const CodecOptions& options = {}) {
    return train_codec(context(), rows, parse_codec(spec), options);
  }
};

const Context& cpu();

Bytes encoded(const Context& context, const Codec& codec, const Vectors& rows);
std::vector<float> decoded(const Context& context, const Codec& codec, const Bytes& codes, int stages = 0);

/// The mean squared distance of rows from what their codes decode to.
double mean_error(const Context& context, const Codec& codec, const Table& rows, int stages = 0);

/// A codec whose codebooks hold normal values; or whole numbers from -4 to 4, which float32 sums exactly.
CodecParts random_parts(std::string_view spec, std::int64_t dimension, bool is_whole = false);

/// Every kind, with widths and counts on both sides of each kernel's steps.
std::vector<Codec> assorted_codecs();

/// Rows near a space of few dimensions that is askew to the columns.
Table correlated(std::int64_t rows, std::int64_t dimension, std::uint64_t seed);

}  // namespace nearcode::tests

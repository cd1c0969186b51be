// The shapes and limits of codecs.
#pragma once

#include <span>

#include "kernels/codecs/layout.hpp"
#include "nearcode/codec.hpp"

namespace nearcode::codecs {

using kernels::codecs::CodeLayout;
using kernels::codecs::Split;

inline CodeLayout layout_of(const CodecParts& parts) {
  return {parts.spec.kind == CodecKind::sq ? static_cast<int>(parts.dimension) : parts.spec.books,
          parts.spec.bits};
}

inline Split split_of(const CodecParts& parts) { return {parts.dimension, parts.spec.books}; }
inline int codewords_of(const CodecParts& parts) { return 1 << parts.spec.bits; }

/// The number of values in the codebooks.
std::int64_t codebooks_size(const CodecParts& parts);

/// Throws InvalidInput about anything but the arrays.
void check_settings(const CodecParts& parts);
void check_parts(const CodecParts& parts);

/// The power of two that brings the largest magnitude among `values` to about `target`, also a power of two.
double scale_toward(double target, std::span<const float> values);

// Where squares are summed in float32, codewords are scaled to the first and rows held within the second. No
// sum then overflows, and values 2^95 times smaller than the largest still count.
inline constexpr double scaled_magnitude = 0x1p32;
inline constexpr double scaled_limit = 0x1p48;

std::vector<float> scaled(std::span<const float> values, double scale);

}  // namespace nearcode::codecs

// The scalar codecs, sq8 and sq4.
#pragma once

#include "index/codecs/training.hpp"

namespace nearcode::codecs {

void train_scalar(const Training& training, CodecParts& parts);
void encode_scalar(const Site& site, const CodecParts& parts, const Vectors& rows, const Output& codes);
void decode_scalar(const Site& site, const CodecParts& parts, const Vectors& codes, const Output& rows);

}  // namespace nearcode::codecs

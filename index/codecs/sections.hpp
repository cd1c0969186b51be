// A codec within a file, its own or an index's. Every key and section starts with `codec.`.
#pragma once

#include "index/file/reader.hpp"
#include "index/file/writer.hpp"
#include "nearcode/codec.hpp"

namespace nearcode::codecs {

void write(file::Writer& writer, const Codec& codec);
Codec read(const file::Reader& reader);

}  // namespace nearcode::codecs

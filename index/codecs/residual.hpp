// The residual codec, rq.
#pragma once

#include "index/codecs/beam.hpp"
#include "index/codecs/training.hpp"

namespace nearcode::codecs {

/// What encoding reads. It takes milliseconds to make, so a codec keeps it.
struct ResidualTables {
  ResidualTables(const Context& context, const CodecParts& parts);

  double scale;
  std::vector<float> codebooks;  ///< times the scale
  std::vector<Stage> stages;
};

void train_residual(const Training& training, CodecParts& parts, const Phase& phase);
void encode_residual(const Site& site, const CodecParts& parts, const ResidualTables& tables,
                     const Vectors& rows, const Output& codes);
void decode_residual(const Site& site, const CodecParts& parts, int stages, const Vectors& codes,
                     const Output& rows);

}  // namespace nearcode::codecs

#include "index/codecs/scalar.hpp"

namespace nearcode::codecs {

void train_scalar(const Training& training, CodecParts& parts) {
  const double top = codewords_of(parts) - 1;
  parts.codebooks = training.ranges;
  for (std::int64_t i = 0; i < parts.dimension; ++i) {
    float& step = parts.codebooks[parts.dimension + i];
    const double range = double{step} - parts.codebooks[i];
    step = static_cast<float>(range / top);
    // The top level must not pass the greatest value, which may be float32's.
    if (step * top > range) step = std::nextafter(step, 0.0F);
  }
}

void encode_scalar(const Site& site, const CodecParts& parts, const Vectors& rows, const Output& codes) {
  std::vector<double> levels(parts.codebooks.begin(), parts.codebooks.end());
  for (double& step : std::span(levels).subspan(parts.dimension)) step = step == 0 ? 0 : 1 / step;
  const Mirror there(site, levels);
  Batches(site, rows, codes, 0).run([&](const Batches::Batch& batch) {
    engine::run(site, jobs::Quantize{batch.input, there.data(), there.data() + parts.dimension,
                                     layout_of(parts), static_cast<std::uint8_t*>(batch.output), batch.bad});
  });
}

void decode_scalar(const Site& site, const CodecParts& parts, const Vectors& codes, const Output& rows) {
  const Mirror levels(site, parts.codebooks);
  Batches(site, codes, rows, 0).run([&](const Batches::Batch& batch) {
    engine::run(site, jobs::Dequantize{batch.input, levels.data(), levels.data() + parts.dimension,
                                       layout_of(parts), static_cast<float*>(batch.output)});
  });
}

}  // namespace nearcode::codecs

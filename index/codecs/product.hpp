// The product codecs, pq and opq.
#pragma once

#include "index/codecs/training.hpp"

namespace nearcode::codecs {

void train_product(const Training& training, CodecParts& parts, const Phase& phase);
void encode_product(const Site& site, const CodecParts& parts, const Vectors& rows, const Output& codes);
void decode_product(const Site& site, const CodecParts& parts, const Vectors& codes, const Output& rows);

/// Room for the indices of the codebooks that cover some column.
class IndexArray {
 public:
  IndexArray(const Site& site, const Split& split, std::int64_t capacity);

  [[nodiscard]] jobs::Indices first(std::int64_t rows) const {
    return {memory_.data(), books_, rows, device_, stride_};
  }

 private:
  int books_;
  std::int64_t stride_;
  Device device_;
  Array<std::int64_t> memory_;
};

/// Finds the nearest codeword to each run of columns. All three arrays are in the site's memory.
void assign_runs(const Site& site, const CodecParts& parts, const float* codebooks, const Vectors& rows,
                 const jobs::Indices& indices);

/// Sets the codebooks by k-means on each run of columns, starting from those that `parts` has, if any.
void cluster_runs(const Site& site, const Vectors& rows, CodecParts& parts, KMeansOptions options,
                  const Phase& phase);

/// The codebooks as `Rebalance` reads them.
std::vector<float> codebook_columns(const CodecParts& parts, double scale);

// ---- rotation.cpp ----

/// Sets the rotation and the codebooks.
void train_rotation(const Training& training, CodecParts& parts, const Phase& phase);

// ---- score_aware.cpp ----

/// Throws InvalidInput if the systems of score-aware training would be too large.
void check_score_aware(const CodecParts& parts);

/// Refits trained codebooks to the loss of `parts.parallel_weight`.
void train_score_aware(const Training& training, CodecParts& parts, const Phase& phase);

}  // namespace nearcode::codecs

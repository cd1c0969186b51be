// The beam search that encodes rq.
//
// A stage finds the error of each path with each codeword in one of two ways. Directly, it is the squared
// distance from the path's residual. With a table of the products between codewords, it takes one product
// with the row, shared by all paths, and a look-up for each earlier stage. The codec alone decides which,
// since they round differently.
#pragma once

#include "index/codecs/batches.hpp"
#include "index/codecs/parts.hpp"

namespace nearcode::codecs {

/// What a stage reads besides the codebooks, on the host.
struct Stage {
  /// `codebooks` are scaled, and complete up to this one.
  Stage(const Context& context, const CodecParts& parts, const float* codebooks, int number);

  int number;
  std::vector<float> columns;  ///< (dimension, codewords): the codebook, transposed
  std::vector<float> table;    ///< as ExtendBeams reads it, or empty
};

/// How many paths a row has before a stage.
int width_before(const CodecParts& parts, int stage);

/// The beams of some rows, and the scratch to extend them a batch at a time.
class BeamSearch {
 public:
  struct PlacedStage {
    PlacedStage(const Site& site, const Stage& stage)
        : number(stage.number), columns(site, stage.columns), table(site, stage.table) {}

    int number;
    Mirror<float> columns;
    Mirror<float> table;
  };

  static std::int64_t beam_bytes(const CodecParts& parts);     ///< for each row
  static std::int64_t scratch_bytes(const CodecParts& parts);  ///< for each row of a batch

  BeamSearch(const Site& site, const CodecParts& parts, std::int64_t rows, std::int64_t batch);

  /// Queues a stage, which follows the one before it. `rows` and `codebooks` are scaled alike.
  void extend(const MatrixView<const float>& rows, const float* codebooks, const PlacedStage& stage) const;

  /// The beams once that many stages are done.
  [[nodiscard]] jobs::Beams after(int stages) const;

 private:
  const Site& site_;
  const CodecParts& parts_;
  std::int64_t rows_;
  std::int64_t batch_;
  Array<std::int64_t> paths_;  ///< two sets, which take turns; so are the errors
  Array<float> errors_;
  Array<float> terms_;
  Array<float> residuals_;
};

}  // namespace nearcode::codecs

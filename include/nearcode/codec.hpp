// Codecs, which turn vectors into short codes and back. docs/codecs.md gives the layouts.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode {

enum class CodecKind {
  pq,   ///< product: a codebook for each run of columns
  opq,  ///< the same after a rotation
  rq,   ///< residual: the sum of a codeword from each codebook
  sq,   ///< scalar: evenly spaced levels for each column
};

struct CodecSpec {
  CodecKind kind = CodecKind::pq;
  int books = 0;  ///< the number of codebooks; 0 for `sq`
  int bits = 8;   ///< of an index into a codebook, or of a column's level

  friend constexpr bool operator==(CodecSpec, CodecSpec) = default;
};

/// Reads pqM, opqM, rqM, each with an optional xB as in pq32x4, sq8 or sq4, in any letter case.
NEARCODE_API CodecSpec parse_codec(std::string_view text);
NEARCODE_API std::string to_string(CodecSpec spec);

inline constexpr int default_beam = 5;
inline constexpr int max_beam = 32;

/// All that defines a codec. Arrays are dense and row-major.
struct CodecParts {
  CodecSpec spec;
  std::int64_t dimension = 0;
  /// - `pq`, `opq`: (books, 2^bits, dimension / books rounded up). The first dimension % books codebooks are
  ///   one column wider than the rest, whose codewords end with a zero.
  /// - `rq`: (books, 2^bits, dimension).
  /// - `sq`: (2, dimension): each column's lowest level, then the step between its levels.
  std::vector<float> codebooks = {};
  /// `opq` alone: an orthogonal (dimension, dimension) matrix. The codebooks are for row × rotation.
  std::vector<float> rotation = {};
  /// `rq`: how many partial codes encoding keeps from stage to stage.
  int beam = default_beam;
  /// `pq`, `opq`: how many times the error along a row counts, against the error across it.
  float parallel_weight = 1;
};

/// The shape of `CodecParts::codebooks`.
NEARCODE_API std::vector<std::int64_t> codebooks_shape(CodecSpec spec, std::int64_t dimension);

/// It never changes and belongs to no device: a call runs where its context says, and gives the same bits
/// everywhere. Copies are cheap, and any number of threads may use one.
class NEARCODE_API Codec {
 public:
  explicit Codec(CodecParts parts);

  /// `codes` is dense, in any memory, with `code_bytes()` columns. It is complete on return.
  void encode(const Context& context, const Vectors& rows, const MatrixView<std::uint8_t>& codes) const;

  /// `codes` holds uint8 values, and `rows` is dense. An `rq` codec can decode its first `stages` codebooks
  /// alone, for which the bytes that hold them are enough; 0 is all.
  void decode(const Context& context, const Vectors& codes, const MatrixView<float>& rows,
              int stages = 0) const;

  [[nodiscard]] const CodecParts& parts() const;
  [[nodiscard]] CodecSpec spec() const { return parts().spec; }
  [[nodiscard]] std::int64_t dimension() const { return parts().dimension; }
  [[nodiscard]] std::int64_t code_bytes() const;

  /// An older file at `path` stays whole until the new one is on the disk.
  void save(const Context& context, const std::filesystem::path& path) const;
  static Codec load(const Context& context, const std::filesystem::path& path);

  /// The bytes of that file, and back.
  [[nodiscard]] std::string to_bytes(const Context& context) const;
  static Codec from_bytes(const Context& context, std::string_view bytes);

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct CodecOptions {
  std::uint64_t seed = 0;
  /// The most rows to learn from, drawn evenly from all; 0 is 256 for each codeword of a codebook, from
  /// 8,192 to 2^21. `sq` uses every row.
  std::int64_t sample = 0;
  /// The metric that the codes will be searched by. `inner_product` makes `pq` and `opq` score-aware.
  Metric metric = Metric::sqeuclidean;
  /// As in CodecParts; 0 is what suits the metric.
  float parallel_weight = 0;
  int beam = default_beam;
  /// Told the share of the work that is done, on the calling thread.
  std::function<void(double)> progress = {};
};

/// Learns a codec from rows in any memory. It depends on their values, the spec and the options alone.
NEARCODE_API Codec train_codec(const Context& context, const Vectors& rows, CodecSpec spec,
                               const CodecOptions& options = {});

}  // namespace nearcode

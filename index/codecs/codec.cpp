// The checks of a codec's calls, the choice of their device, and the way to each kind's code.
#include "nearcode/codec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "engine/copy.hpp"
#include "engine/dense/sets.hpp"
#include "engine/plan.hpp"
#include "engine/refusals.hpp"
#include "index/checks.hpp"
#include "index/codecs/product.hpp"
#include "index/codecs/residual.hpp"
#include "index/codecs/scalar.hpp"
#include "nearcode/ranks.hpp"

namespace nearcode {
namespace {

using codecs::Site;

constexpr float usual_parallel_weight = 4;

void check_output(const char* what, const Vectors& output, std::int64_t rows, std::int64_t columns) {
  if (output.rows != rows || output.dimension != columns) {
    throw InvalidInput(fmt::format("the array for the {} is {} x {}; expected {} x {}", what, output.rows,
                                   output.dimension, rows, columns));
  }
  if (rows > 0 && !engine::is_dense(output)) {
    throw InvalidInput(fmt::format("the array for the {} has strides {} and {}; expected {} and 1", what,
                                   output.row_stride, output.column_stride, columns));
  }
}

/// `products` are those of float32 values.
Site site_for(const Context& context, const Vectors& vectors, const Vectors& codes, double products) {
  // Scalar work takes less time than the way to a GPU does.
  const double values = products == 0 ? 0 : static_cast<double>(vectors.rows * vectors.dimension);
  const auto operand = [](const char* what, const Vectors& array) -> checks::Operand {
    return {what, array.data, size_of(array.type), array.device, array.rows == 0};
  };
  return {context, checks::place_call(context, {operand("codes", codes), operand("vectors", vectors)},
                                      {.products = 6 * products, .values = values})};
}

/// An `opq` codec looks for bad values in the rotated rows alone, where good ones may have overflowed.
void encode_blaming_rotation(const Site& site, const CodecParts& parts, const Vectors& rows,
                             const codecs::Output& codes) {
  try {
    codecs::encode_product(site, parts, rows, codes);
  } catch (const engine::RefusedValue& refused) {
    if (engine::find_bad_row(site.context(), rows.slice(refused.row, 1), FLT_MAX)) throw;
    throw engine::RefusedValue("vectors", refused.row, engine::RefusedValue::too_long_to_rotate);
  }
}

/// The products that it takes to encode a row.
double encoding_cost(const CodecParts& parts) {
  if (parts.spec.kind == CodecKind::sq) return 0;
  const std::int64_t turning = parts.spec.kind == CodecKind::opq ? parts.dimension * parts.dimension : 0;
  return static_cast<double>(codecs::codebooks_size(parts) + turning);
}

}  // namespace

struct Codec::State {
  explicit State(CodecParts parts) : parts(std::move(parts)) {}

  /// The lock is not held while they are made, so a cancelled call or a fork leaves nobody waiting.
  std::shared_ptr<const codecs::ResidualTables> residual_tables(const Context& context) const {
    std::unique_lock lock(mutex);
    if (tables) return tables;
    lock.unlock();
    auto made = std::make_shared<const codecs::ResidualTables>(context, parts);
    lock.lock();
    return tables = std::move(made);
  }

  const CodecParts parts;
  mutable std::mutex mutex;
  mutable std::shared_ptr<const codecs::ResidualTables> tables;
};

Codec::Codec(CodecParts parts) {
  codecs::check_parts(parts);
  state_ = checks::reporting_memory("the making of a codec",
                                    [&] { return std::make_shared<const State>(std::move(parts)); });
}

const CodecParts& Codec::parts() const { return state_->parts; }
std::int64_t Codec::code_bytes() const { return codecs::layout_of(parts()).bytes(); }

void Codec::encode(const Context& context, const Vectors& rows, const MatrixView<std::uint8_t>& codes) const {
  checks::vectors("vectors", rows);
  checks::same_dimension("vectors", rows.dimension, "codec", dimension());
  check_output("codes", codes, rows.rows, code_bytes());
  checks::reporting_memory("encoding", [&] {
    const Site site = site_for(context, rows, codes, static_cast<double>(rows.rows) * encoding_cost(parts()));
    const codecs::Output output{codes.data, code_bytes(), codes.device};
    switch (spec().kind) {
      case CodecKind::sq: return codecs::encode_scalar(site, parts(), rows, output);
      case CodecKind::rq:
        return codecs::encode_residual(site, parts(), *state_->residual_tables(context), rows, output);
      default: return encode_blaming_rotation(site, parts(), rows, output);
    }
  });
}

void Codec::decode(const Context& context, const Vectors& codes, const MatrixView<float>& rows,
                   int stages) const {
  const bool has_stages = spec().kind == CodecKind::rq;
  if (stages < 0 || stages > (has_stages ? spec().books : 0)) {
    throw InvalidInput(has_stages ? fmt::format("stages is {}; expected 1 to {}", stages, spec().books)
                                  : fmt::format("stages is {}, but {} has none", stages, to_string(spec())));
  }
  if (codes.type != ElementType::uint8)
    throw InvalidInput(
        fmt::format("the element type of the codes is {}; expected uint8", to_string(codes.type)));
  const std::int64_t least = stages == 0 ? code_bytes() : codecs::CodeLayout{stages, spec().bits}.bytes();
  if (codes.dimension < least || codes.dimension > code_bytes()) {
    throw InvalidInput(fmt::format("the codes have {} bytes each; expected {}{} for {}", codes.dimension,
                                   least < code_bytes() ? fmt::format("{} to ", least) : "", code_bytes(),
                                   to_string(spec())));
  }
  checks::shape("codes", codes.rows, codes.dimension, code_bytes());
  check_output("vectors", rows, codes.rows, dimension());
  checks::reporting_memory("decoding", [&] {
    const Site site = site_for(
        context, rows, codes, static_cast<double>(codes.rows) * static_cast<double>(parts().rotation.size()));
    const codecs::Output output{rows.data, 4 * dimension(), rows.device};
    switch (spec().kind) {
      case CodecKind::sq: return codecs::decode_scalar(site, parts(), codes, output);
      case CodecKind::rq:
        return codecs::decode_residual(site, parts(), stages == 0 ? spec().books : stages, codes, output);
      default: return codecs::decode_product(site, parts(), codes, output);
    }
  });
}

Codec train_codec(const Context& context, const Vectors& rows, CodecSpec spec, const CodecOptions& options) {
  LoneRank alone;
  return train_codec(context, alone, rows, spec, options);
}

Codec train_codec(const Context& context, Ranks& ranks, const Vectors& rows, CodecSpec spec,
                  const CodecOptions& options) {
  constexpr std::int64_t usual_least_rows = 1 << 13;
  constexpr std::int64_t usual_most_rows = 1 << 21;
  constexpr double passes = 20;
  return checks::reporting_memory("the training of a codec", [&] {
    const Shard shard(ranks, rows);
    if (shard.total() == 0) throw InvalidInput("there are no vectors to train on; expected 1 or more");
    checks::vectors("vectors", rows);
    if (options.sample < 0 || options.sample > max_rows) {
      throw InvalidInput(
          fmt::format("sample is {}; expected 1 to {}, or 0 for the default", options.sample, max_rows));
    }
    CodecParts parts{.spec = spec, .dimension = rows.dimension, .beam = options.beam};
    const bool is_product = spec.kind == CodecKind::pq || spec.kind == CodecKind::opq;
    if (options.metric == Metric::inner_product && is_product) parts.parallel_weight = usual_parallel_weight;
    if (options.parallel_weight != 0) parts.parallel_weight = options.parallel_weight;
    codecs::check_settings(parts);
    const std::int64_t sample =
        std::min(shard.total(), options.sample > 0 ? options.sample
                                                   : std::clamp(codecs::rows_a_codeword << spec.bits,
                                                                usual_least_rows, usual_most_rows));

    const Site site = site_for(context, rows.slice(0, std::min(sample, rows.rows)), {},
                               passes * static_cast<double>(sample) * encoding_cost(parts));
    const codecs::Training training(site, shard, rows, sample, options.seed);
    const codecs::Phase whole(options.progress);
    switch (spec.kind) {
      case CodecKind::sq: codecs::train_scalar(training, parts); break;
      case CodecKind::rq: codecs::train_residual(training, parts, whole); break;
      default: codecs::train_product(training, parts, whole);
    }
    whole.reached(1);
    return Codec(std::move(parts));
  });
}

}  // namespace nearcode

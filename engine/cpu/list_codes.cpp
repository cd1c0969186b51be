// Rows as codes. The screen makes a chunk's tiles as it comes to them, from an int8 copy of the codec's
// table: about the work of looking up one query's distances, and it serves all the visitors of the list.
#include <cmath>
#include <cstring>

#include "engine/cpu/code_tables.hpp"
#include "engine/cpu/list_rows.hpp"
#include "engine/resources.hpp"

namespace nearcode::engine::cpu {
namespace {

using kernels::cpu::Place;

/// The table's scale suits all of this many rows but a few. A row that it does not suit is always verified.
constexpr std::int64_t rows_for_scale = 4096;

/// Some rows, as the Decoder defines them.
class Decoded {
 public:
  /// Evenly spaced ones. Without a partition, their centroids are left out.
  Decoded(const DecoderTables& tables, const CodedRows& coded, std::int64_t rows, std::int64_t count,
          const Partition* partition)
      : dimension_(coded.parts.dimension), values_(count * dimension_) {
    const kernels::Decoder decoder = tables.decoder();
    const std::vector<float> zeros(dimension_);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t row = i * rows / count;
      const float* centroid = partition == nullptr
                                  ? zeros.data()
                                  : &tables.centroids[std::int64_t{partition->of_rows[row]} * decoder.width];
      for (int column = 0; column < dimension_; ++column)
        values_[i * dimension_ + column] =
            decoder(coded.codes + row * decoder.layout.bytes(), centroid, column);
    }
  }

  [[nodiscard]] Vectors vectors() const {
    return {values_.data(), ElementType::float32, std::ssize(values_) / dimension_, dimension_};
  }

 private:
  std::int64_t dimension_;
  std::vector<float> values_;
};

CentredFrame frame_of(const DecoderTables& tables, const CodedRows& coded, const IndexShape& shape,
                      const Partition* partition) {
  const Decoded sample(tables, coded, shape.rows, std::min<std::int64_t>(shape.rows, 127), partition);
  return choose_frame(sample.vectors(), shape.metric, false);
}

class ListedCodes final : public ListedRows {
 public:
  ListedCodes(const Context& context, const CodedRows& rows, const IndexShape& shape,
              const Partition& partition, const DecoderTables& tables)
      : ListedRows(partition, frame_of(tables, rows, shape, &partition)),
        centroids_(tables.centroids),
        tables_(tables.decoder(), shape.dimension) {
    MemoryPool& memory = *context.resources().host_memory;
    coded_ = {size(), shape.dimension, rows.codes, tables_.exact(), centroids_.data()};
    if (!std::ranges::is_sorted(partition.of_rows)) sort_codes(context, rows.codes);
    if (has_screen(shape)) {
      // The anchors take what the codewords have in common, which without lists is all of the data's offset.
      CentredFrame of_codewords = {frame().frame, frame_of(tables, rows, shape, nullptr).centre};
      of_codewords.centre.resize(length());
      place_anchors(partition.centroids, of_codewords.centre);
      const std::int64_t count = std::min({size(), rows_for_scale, rows_for_scale * 1024 / length()});
      coded_.scale = choose_scale(Decoded(tables, rows, size(), count, nullptr).vectors(), of_codewords);
      tables_.make_coarse(of_codewords.centre, frame().frame.unit * coded_.scale, coded_);
      const std::size_t bytes = tile_count() * kernels().tile_rows * sizeof(float);
      biases_ = memory.allocate(bytes, "the codes' biases");
      lengths_and_losses_ = memory.allocate(bytes, "the codes' bounds");
      coded_.biases = biases_.data<float>();
      coded_.lengths_and_losses = lengths_and_losses_.data<std::int32_t>();
      for_positions(context, [&](Range positions) { measure(positions, partition); });
    }
  }

  [[nodiscard]] Vectors vectors() const override {
    return {nullptr, ElementType::float32, 0, coded_.dimension};
  }

  [[nodiscard]] std::size_t scratch_bytes(bool screens) const override {
    const std::size_t expanding =
        (chunk_tiles() + 1) * tile_bytes() + expansion_scratch(coded_, kernels().tile_rows);
    return std::max(kernels::cpu::decoding_scratch(coded_.dimension), screens ? expanding : 0);
  }

  [[nodiscard]] double reading_cost() const override { return coded_.columns.empty() ? 24 : 8; }

  [[nodiscard]] const std::byte* tiles(Range tiles, std::byte* scratch) const override {
    list_kernels().expand(coded_, tiles.first, static_cast<int>(tiles.size()), scratch,
                          scratch + (tiles.size() + 1) * tile_bytes());
    return scratch;
  }

  [[nodiscard]] std::span<const std::byte> source(Range tiles) const override {
    const std::int64_t first = tiles.first * kernels().tile_rows;
    const std::int64_t end = std::min(size(), tiles.end * kernels().tile_rows);
    const int bytes = coded_.exact.layout.bytes();
    return std::as_bytes(std::span(coded_.codes + first * bytes, coded_.codes + end * bytes));
  }

  void compute_keys(kernels::cpu::Widened query, std::span<const Place> places, std::byte* scratch,
                    double* keys) const override {
    list_kernels().code_keys(frame().frame.metric, query.values, coded_, places,
                             reinterpret_cast<float*>(scratch), keys);
  }

 private:
  void sort_codes(const Context& context, const std::uint8_t* given) {
    const std::int64_t bytes = coded_.exact.layout.bytes();
    codes_ = context.resources().host_memory->allocate(size() * bytes, "the codes in list order");
    for_positions(context, [&](Range positions) {
      for (std::int64_t position = positions.first; position < std::min(size(), positions.end); ++position)
        std::memcpy(codes_.data() + position * bytes, given + row_at(position) * bytes, bytes);
    });
    coded_.codes = codes_.data<std::uint8_t>();
  }

  [[nodiscard]] float choose_scale(const Vectors& sample, const CentredFrame& of_codewords) const {
    if (sample.rows == 0) return 1;
    std::vector<double> values(length());
    std::vector<double> scales(sample.rows);
    for (std::int64_t row = 0; row < sample.rows; ++row) {
      kernels().widen(sample, row, values.data());
      scales[row] = list_kernels().least_scale(
          {of_codewords.frame, of_codewords.centre.data(), ElementType::float32}, values.data());
    }
    const auto chosen = scales.end() - 1 - sample.rows / 1024;
    std::ranges::nth_element(scales, chosen);
    return static_cast<float>(std::clamp(1.1 * *chosen, 0x1p-40, 0x1p23));
  }

  void measure(Range positions, const Partition& partition) {
    std::vector<double> values(length());
    std::vector<float> scratch(kernels::cpu::decoded_pitch(coded_.dimension));
    for (std::int64_t padded = positions.first; padded < positions.end; ++padded) {
      const auto position = static_cast<std::int32_t>(std::min(padded, size() - 1));
      const std::int32_t list = partition.of_rows[row_at(position)];
      const kernels::cpu::CodeTerms terms = list_kernels().measure_code(
          space(), coded_, {position, list}, anchor(list), values.data(), scratch.data());
      biases_.data<float>()[padded] = terms.bias;
      lengths_and_losses_.data<std::int32_t>()[padded] = terms.length_and_loss;
    }
  }

  kernels::cpu::CodedTiles coded_ = {};
  Block codes_;  ///< unless the given ones are in list order
  Block biases_;
  Block lengths_and_losses_;
  std::vector<float> centroids_;
  CodeTables tables_;
};

}  // namespace

std::unique_ptr<ListedRows> list_codes(const Context& context, const CodedRows& rows, const IndexShape& shape,
                                       const Partition& partition) {
  return std::make_unique<ListedCodes>(context, rows, shape, partition,
                                       DecoderTables(rows.parts, partition.centroids));
}

}  // namespace nearcode::engine::cpu

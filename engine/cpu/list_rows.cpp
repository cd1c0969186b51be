#include "engine/cpu/list_rows.hpp"

#include <array>

#include "engine/resources.hpp"

namespace nearcode::engine::cpu {
namespace {

using kernels::cpu::Place;

constexpr std::size_t chunk_bytes = 192U << 10U;

/// Rows as they were given, and their tiles.
class PlainRows final : public ListedRows {
 public:
  PlainRows(const Context& context, Rows rows, const Partition& partition, const CentredFrame& frame,
            bool has_tiles)
      : ListedRows(partition, frame), rows_(std::move(rows)) {
    if (!has_tiles) return;
    if (partition.centroids.data != nullptr) place_anchors(partition.centroids);
    tiles_ = context.resources().host_memory->allocate(tile_count() * tile_bytes(), "the base's codes");
    const int tile_rows = kernels().tile_rows;
    for_positions(context, [&](Range positions) {
      std::vector<double> values(length());
      for (std::int64_t position = positions.first; position < positions.end; ++position) {
        rows_.prefetch(row_at(std::min(position + 4, size() - 1)));
        const std::int32_t row = row_at(std::min(position, size() - 1));
        kernels().widen(rows_.vectors(), row, values.data());
        list_kernels().pack_row(space(), values.data(), rows_.squares(0) == nullptr ? 0 : *rows_.squares(row),
                                tiles_.data() + position / tile_rows * tile_bytes(),
                                static_cast<int>(position % tile_rows), anchor(partition.of_rows[row]));
      }
    });
  }

  [[nodiscard]] Vectors vectors() const override { return rows_.vectors(); }
  [[nodiscard]] std::size_t scratch_bytes(bool /*screens*/) const override {
    return 4 * length() * sizeof(double);
  }
  [[nodiscard]] double reading_cost() const override { return 8; }

  [[nodiscard]] const std::byte* tiles(Range tiles, std::byte* /*scratch*/) const override {
    return source(tiles).data();
  }

  [[nodiscard]] std::span<const std::byte> source(Range tiles) const override {
    return {tiles_.data() + tiles.first * tile_bytes(), tiles.size() * tile_bytes()};
  }

  void compute_keys(kernels::cpu::Widened query, std::span<const Place> places, std::byte* scratch,
                    double* keys) const override {
    std::array<std::int32_t, most_keys> numbers;
    std::ranges::transform(places, numbers.begin(), [&](Place place) { return row_at(place.position); });
    list_kernels().row_keys(rows_.metric(), query, rows_.vectors(), rows_.squares(0),
                            {numbers.data(), places.size()}, reinterpret_cast<double*>(scratch), keys);
  }

 private:
  Rows rows_;
  Block tiles_;
};

/// Checks and keeps rows, without tiles in their own order.
Rows unpacked(const Context& context, const Vectors& rows, Metric metric, bool borrow) {
  return {context, rows, {rows.rows, rows.dimension, metric, Route::highway, Precision::float64}, borrow};
}

}  // namespace

ListedRows::ListedRows(const Partition& partition, CentredFrame frame)
    : frame_(std::move(frame)),
      order_(partition),
      tile_bytes_(kernels_.products.tile_bytes(frame_.frame.dimension)),
      anchor_lengths_(lists()) {
  frame_.centre.resize(kernels::cpu::widened_length(frame_.frame.dimension));
  anchors_.resize(lists() * length());
}

std::int64_t ListedRows::chunk_tiles() const {
  return std::clamp<std::int64_t>(chunk_bytes / tile_bytes_, 1,
                                  kernels::cpu::longest_chunk / kernels_.tile_rows);
}

void ListedRows::place_anchors(const Vectors& centroids, std::span<const double> offset) {
  std::vector<double> values(length());
  for (std::int64_t list = 0; list < lists(); ++list) {
    kernels_.widen(centroids, list, values.data());
    std::transform(offset.begin(), offset.end(), values.begin(), values.begin(), std::plus());
    anchor_lengths_[list] = list_kernels_.place_anchor(space(), values.data(), &anchors_[list * length()]);
  }
}

void ListedRows::for_positions(const Context& context,
                               const std::function<void(Range positions)>& task) const {
  const int tile_rows = kernels_.tile_rows;
  build_in_steps(context, tile_count(), tile_rows * (length() + 32), [&](Range tiles) {
    task({tiles.first * tile_rows, tiles.end * tile_rows});
  });
}

std::unique_ptr<ListedRows> list_rows(const Context& context, const Vectors& rows, const IndexShape& shape,
                                      bool borrow, const Partition& partition) {
  Rows kept = unpacked(context, rows, shape.metric, borrow);
  const CentredFrame frame = kept.frame();
  return std::make_unique<PlainRows>(context, std::move(kept), partition, frame, has_screen(shape));
}

std::unique_ptr<ListedRows> list_centroids(const Context& context, const Vectors& centroids,
                                           const IndexShape& shape, const CentredFrame& frame) {
  const std::vector<std::int32_t> zeros(centroids.rows);
  const Partition whole{{nullptr, centroids.type, 1, centroids.dimension}, zeros};
  return std::make_unique<PlainRows>(context, unpacked(context, centroids, shape.metric, false), whole, frame,
                                     has_screen(shape));
}

}  // namespace nearcode::engine::cpu

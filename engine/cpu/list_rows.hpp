// The rows of a CPU index of lists. kernels/cpu/lists.hpp has the terms.
#pragma once

#include <functional>

#include "engine/cpu/rows.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/lists.hpp"
#include "kernels/cpu/lists.hpp"

namespace nearcode::engine::cpu {

/// Rows in list order. Lists are not padded, so a tile may hold rows of several.
class ListedRows {
 public:
  /// The most rows in one call of `compute_keys`.
  static constexpr std::int64_t most_keys = 64;

  ListedRows(const ListedRows&) = delete;
  ListedRows& operator=(const ListedRows&) = delete;
  virtual ~ListedRows() = default;

  [[nodiscard]] const kernels::cpu::Kernels& kernels() const { return kernels_; }
  [[nodiscard]] const kernels::cpu::ListKernels& list_kernels() const { return list_kernels_; }
  [[nodiscard]] const CentredFrame& frame() const { return frame_; }
  [[nodiscard]] kernels::cpu::Space space() const {
    return {frame_.frame, frame_.centre.data(), ElementType::float32};
  }
  [[nodiscard]] std::int64_t length() const { return std::ssize(frame_.centre); }

  [[nodiscard]] std::int64_t size() const { return std::ssize(order_.rows); }
  [[nodiscard]] std::int64_t lists() const { return std::ssize(order_.starts) - 1; }
  [[nodiscard]] Range positions(std::int64_t list) const {
    return {order_.starts[list], order_.starts[list + 1]};
  }
  [[nodiscard]] std::int32_t row_at(std::int64_t position) const { return order_.rows[position]; }

  /// Widened, in float32.
  [[nodiscard]] Vectors anchors() const { return {anchors_.data(), ElementType::float32, lists(), length()}; }
  [[nodiscard]] float anchor_length(std::int64_t list) const { return anchor_lengths_[list]; }

  /// The most tiles in a chunk, which stays in the second-level cache.
  [[nodiscard]] std::int64_t chunk_tiles() const;

  /// As Backend::rows.
  [[nodiscard]] virtual Vectors vectors() const = 0;

  /// For `tiles`, and for `compute_keys`.
  [[nodiscard]] virtual std::size_t scratch_bytes(bool screens) const = 0;

  /// The time to come by a row of a tile, in queries that could have screened it meanwhile.
  [[nodiscard]] virtual double reading_cost() const = 0;

  /// A chunk, and the memory that it comes from.
  [[nodiscard]] virtual const std::byte* tiles(Range tiles, std::byte* scratch) const = 0;
  [[nodiscard]] virtual std::span<const std::byte> source(Range tiles) const = 0;

  virtual void compute_keys(kernels::cpu::Widened query, std::span<const kernels::cpu::Place> places,
                            std::byte* scratch, double* keys) const = 0;

 protected:
  /// The frame's centre may be shorter than a widened vector.
  ListedRows(const Partition& partition, CentredFrame frame);

  /// At the centroids, plus a widened `offset` if there is one.
  void place_anchors(const Vectors& centroids, std::span<const double> offset = {});

  [[nodiscard]] const float* anchor(std::int64_t list) const { return anchors_.data() + list * length(); }
  [[nodiscard]] std::size_t tile_bytes() const { return tile_bytes_; }
  [[nodiscard]] std::int64_t tile_count() const {
    return divide_up<std::int64_t>(size(), kernels_.tile_rows);
  }

  /// Calls `task` on runs of whole tiles, in positions, on all threads, and polls for cancellation.
  void for_positions(const Context& context, const std::function<void(Range positions)>& task) const;

 private:
  const kernels::cpu::Kernels& kernels_ = kernels::cpu::best_kernels();
  const kernels::cpu::ListKernels& list_kernels_ = kernels::cpu::best_list_kernels();
  CentredFrame frame_;
  ListOrder order_;
  std::size_t tile_bytes_;
  std::vector<float> anchors_;
  std::vector<float> anchor_lengths_;
};

/// The rows, and their centroids as one list in the same frame with the anchor 0.
struct Lists {
  std::unique_ptr<ListedRows> rows;
  std::unique_ptr<ListedRows> centroids;
};

/// Throws InvalidInput for the first row with a value that is not acceptable.
std::unique_ptr<ListedRows> list_rows(const Context& context, const Vectors& rows, const IndexShape& shape,
                                      bool borrow, const Partition& partition);
std::unique_ptr<ListedRows> list_codes(const Context& context, const CodedRows& rows, const IndexShape& shape,
                                       const Partition& partition);
std::unique_ptr<ListedRows> list_centroids(const Context& context, const Vectors& centroids,
                                           const IndexShape& shape, const CentredFrame& frame);

/// Whether any pass reads tiles.
inline bool has_screen(const IndexShape& shape) {
  return plan_list_passes(shape, 1, shape.rows, 1).front().method != Method::exhaustive;
}

}  // namespace nearcode::engine::cpu

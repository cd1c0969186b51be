// The rows of a CPU index: as they were given, and packed for a screen.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "engine/copy.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/frame.hpp"
#include "engine/memory.hpp"
#include "engine/plan.hpp"
#include "kernels/cpu/kernels.hpp"

namespace nearcode::engine::cpu {

/// Shares out the building of `tiles` of so many values each, and polls for cancellation between steps.
void build_in_steps(const Context& context, std::int64_t tiles, std::int64_t tile_values,
                    const std::function<void(Range tiles)>& task);

class Rows {
 public:
  /// Throws InvalidInput for the first row with a value that is not acceptable.
  Rows(const Context& context, const Vectors& given, const IndexShape& shape, bool borrow);

  [[nodiscard]] const kernels::cpu::Kernels& kernels() const { return kernels_; }
  [[nodiscard]] const Vectors& vectors() const { return vectors_; }
  [[nodiscard]] const CentredFrame& frame() const { return frame_; }
  [[nodiscard]] Metric metric() const { return frame_.frame.metric; }
  [[nodiscard]] kernels::cpu::Space space() const {
    return {frame_.frame, frame_.centre.data(), vectors_.type};
  }

  [[nodiscard]] const kernels::cpu::Screen& screen(Precision precision) const {
    return kernels_.screen(metric(), precision);
  }

  void prefetch(std::int64_t row) const {
    const auto* bytes = static_cast<const char*>(vectors_.slice(row, 1).data);
    const std::size_t size = std::min<std::size_t>(row_bytes(vectors_), 1024);
    for (std::size_t offset = 0; offset < size; offset += 64) __builtin_prefetch(bytes + offset);
  }

  /// Of a widened vector.
  [[nodiscard]] std::int64_t length() const { return kernels::cpu::widened_length(vectors_.dimension); }

  /// The ordered sums of squares from this row on; null unless the metric is cosine.
  [[nodiscard]] const double* squares(std::int64_t row) const {
    return squares_.size() == 0 ? nullptr : squares_.data<double>() + row;
  }

  [[nodiscard]] std::int64_t tile_count() const {
    return divide_up<std::int64_t>(vectors_.rows, kernels_.tile_rows);
  }

  /// Null if the index keeps none in this precision.
  [[nodiscard]] const std::byte* tiles(Precision precision) const;

  /// Makes a tile that the index does not keep. `values` is scratch for a widened vector.
  void pack(Precision precision, std::int64_t tile, double* values, std::byte* to) const;

 private:
  /// Copies, checks and packs one tile's rows. Returns the first with a bad value, if any.
  std::optional<std::int64_t> take_in(const Vectors& given, std::int64_t tile, double* values);

  struct Packed {
    Precision precision;
    Block tiles;
  };

  const kernels::cpu::Kernels& kernels_;
  Block copy_;
  Vectors vectors_;
  CentredFrame frame_;
  Block squares_;
  std::vector<Packed> packed_;
};

}  // namespace nearcode::engine::cpu

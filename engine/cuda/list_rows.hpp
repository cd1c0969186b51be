// The lists of a GPU's index: its centroids, and its rows or their codes by position.
#pragma once

#include "engine/cuda/lists.hpp"
#include "engine/cuda/rows.hpp"
#include "kernels/cuda/lists.hpp"

namespace nearcode::engine::cuda {

class GpuLists final : public Backend {
 public:
  // The GPU must be current.
  GpuLists(const Context& context, int ordinal, const Vectors& rows, const IndexShape& shape, bool borrow,
           const Partition& partition);
  GpuLists(const Context& context, int ordinal, const CodedRows& rows, const IndexShape& shape,
           const Partition& partition);

  [[nodiscard]] std::unique_ptr<Searcher> searcher(const Context& context, const Job& job) const override;
  [[nodiscard]] Vectors rows() const override { return stored_.vectors.slice(0, kept_ ? shape().rows : 0); }

  [[nodiscard]] const gpu::Lists& lists() const { return lists_; }
  [[nodiscard]] const gpu::StoredRows& stored() const { return stored_; }

  /// The most rows that so many lists have.
  [[nodiscard]] std::int64_t most_rows(std::int64_t probes) const { return longest_sums_.at(probes); }

 private:
  class Builder;

  std::unique_ptr<GpuRows> kept_;  ///< null in an index of codes
  std::vector<Block> memory_;
  gpu::StoredRows stored_;
  gpu::Lists lists_;
  std::vector<std::int64_t> longest_sums_;
};

}  // namespace nearcode::engine::cuda

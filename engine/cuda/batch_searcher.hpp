// What the searchers of a GPU share: their stream and scratch, the way of a batch in and out, and the list of
// open queries. Their stages only queue kernels; the waits are here, at the end of a pass and of a batch.
#pragma once

#include <functional>

#include "engine/cuda/scratch.hpp"
#include "engine/cuda/transfer.hpp"

namespace nearcode::engine::cuda {

/// What a search sets aside for passes that it may not need.
inline constexpr std::size_t spare_scratch = 64U << 20U;

class BatchSearcher : public Searcher {
 public:
  [[nodiscard]] std::int64_t batch_capacity() const final { return batch_capacity_; }
  void start_batch(const Vectors& queries, const Results& results, std::int64_t first) final;
  Progress finish_pass() final;
  void finish_batch() final;

 protected:
  BatchSearcher(const Backend& backend, const gpu::StoredRows& stored, const Context& context,
                const Job& job);

  /// The bytes that a pass needs for a slice of so many queries.
  using PassBytes = std::function<std::size_t(std::int64_t queries)>;

  /// The derived constructor calls it. `least` holds the first pass for a batch, and the last for one query.
  void borrow_scratch(const PassBytes& least, const PassBytes& wanted);

  /// Returns the most open queries that fit in a slice.
  std::int64_t begin_pass(const PassBytes& least);

  [[nodiscard]] std::byte* pass_memory() const { return scratch_.data() + batch_scratch_.bytes; }
  [[nodiscard]] std::size_t pass_room() const { return scratch_.size() - batch_scratch_.bytes; }

  /// Verifies with a block to a query, or through `entries` if they have a width.
  void verify_top(const gpu::Slots& slots, const gpu::Entries& entries, const std::int32_t* order,
                  const gpu::CodedRows* coded = nullptr);

  const Context& context_;
  const Job& job_;
  const Device device_;
  gpu::StoredRows stored_;  ///< with the metric whose distances the results have
  Gpu& gpu_;
  const DeviceScope scope_;
  const Gpu::BorrowedStation station_;
  const gpu::Queue queue_;
  Block scratch_;
  Transfer transfer_;
  StreamGuard guard_;

  gpu::Batch batch_;
  std::int64_t first_query_ = 0;

 private:
  /// Puts the queries with `status` in the open list, and returns how many they are.
  std::int64_t list(gpu::Status status);

  std::int64_t batch_capacity_ = 0;
  BatchScratch batch_scratch_;
  Results destination_;
  std::int64_t open_ = 0;
};

}  // namespace nearcode::engine::cuda

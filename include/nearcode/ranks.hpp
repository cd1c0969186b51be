// Work on rows that are divided among processes, called ranks (docs/shards.md). Each rank holds one run of
// the rows, perhaps empty, and the runs follow each other in order of rank. Results have the bits that one
// process would get from all the rows.
//
// Every rank must make the same calls with the same options. When one of them throws, the others are left in
// a collective, and it is for the implementation of `Ranks` to end them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearcode/codec.hpp"
#include "nearcode/index.hpp"
#include "nearcode/kmeans.hpp"

namespace nearcode {

/// Collectives on host memory. All ranks call the same ones in the same order and with the same sizes, from
/// one thread at a time, though not always the caller's.
class NEARCODE_API Ranks {
 public:
  virtual ~Ranks() = default;
  /// From 0 to `count() - 1`.
  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int count() const = 0;

  /// Replaces each value with its sum over the ranks.
  virtual void add(std::span<std::int64_t> values) = 0;
  /// Replaces each value with its maximum over the ranks.
  virtual void raise(std::span<std::int64_t> values) = 0;
  /// Gives every rank the bytes of rank 0.
  virtual void broadcast(std::span<std::byte> bytes) = 0;
  /// Gives rank 0 the bytes of every rank, one after another. The others ignore `all`.
  virtual void gather(std::span<const std::byte> own, std::byte* all) = 0;
};

/// A process that has all the rows.
class NEARCODE_API LoneRank final : public Ranks {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int count() const override { return 1; }
  void add(std::span<std::int64_t> /*values*/) override {}
  void raise(std::span<std::int64_t> /*values*/) override {}
  void broadcast(std::span<std::byte> /*bytes*/) override {}
  void gather(std::span<const std::byte> own, std::byte* all) override { std::ranges::copy(own, all); }
};

/// `KMeansFit::inertia` keeps its last bits only if every run starts at a multiple of this many rows.
inline constexpr std::int64_t run_alignment = 64;

/// Every rank gets all the centroids. Weights and labels are those of its own rows.
NEARCODE_API std::vector<KMeansFit> kmeans(const Context& context, Ranks& ranks, const VectorSets& rows,
                                           const Clusters& clusters, const KMeansOptions& options = {});

/// The ranks pool the sample, and each trains the whole codec on it.
NEARCODE_API Codec train_codec(const Context& context, Ranks& ranks, const Vectors& rows, CodecSpec spec,
                               const CodecOptions& options = {});

/// An exact index of the rows of all ranks. A row's id is its position among them all.
class NEARCODE_API ShardedIndex {
 public:
  /// `ranks` must outlive it.
  ShardedIndex(const Context& context, Ranks& ranks, const Vectors& rows, const IndexOptions& options = {});

  /// For rank 0, while the others `serve`. The filter may have no labels. A report is of one rank's work.
  SearchReport search(const Context& context, Source& source, std::int64_t k, Sink& sink,
                      const Filter& filter = {}) const;

  /// For the other ranks. It returns when that search ends.
  [[nodiscard]] SearchReport serve(const Context& context) const;

  /// Of this rank's rows.
  [[nodiscard]] Device device() const { return own_.device(); }

 private:
  Ranks& ranks_;
  Metric metric_;
  std::vector<std::int64_t> bounds_;  ///< where each run starts, and the last ends
  Index own_;
};

}  // namespace nearcode

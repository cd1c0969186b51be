// A rank's place among the rows of all ranks.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nearcode/views.hpp"

namespace nearcode {

class Ranks;

/// Every method that is not an accessor is a collective.
class Shard {
 public:
  /// Throws InvalidInput if the ranks' rows differ in anything but their number.
  Shard(Ranks& ranks, const VectorSets& own);

  [[nodiscard]] bool is_alone() const { return bounds_.size() == 2; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int ranks() const { return static_cast<int>(bounds_.size()) - 1; }

  /// Its own rows, by their numbers among all.
  [[nodiscard]] std::int64_t first() const { return bounds_[rank_]; }
  [[nodiscard]] std::int64_t end() const { return bounds_[rank_ + 1]; }
  [[nodiscard]] std::int64_t size() const { return end() - first(); }

  [[nodiscard]] std::int64_t total() const { return bounds_.back(); }
  [[nodiscard]] const std::vector<std::int64_t>& bounds() const { return bounds_; }

  void add(std::span<std::int64_t> values) const;
  void raise(std::span<std::int64_t> values) const;

  /// Completes an array of which each entry is known to one rank, and is all zero bits on the others.
  template <class T>
  void pool(std::vector<T>& values) const {
    pool_bytes(std::as_writable_bytes(std::span(values)));
  }

 private:
  void pool_bytes(std::span<std::byte> bytes) const;

  Ranks& ranks_;
  int rank_;
  std::vector<std::int64_t> bounds_;
};

}  // namespace nearcode

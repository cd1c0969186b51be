// A segment: some of an index's rows in order of id, and which of them are still there. The engine breaks
// ties by row, so within a segment it breaks them by id.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/filter.hpp"
#include "index/lists/listing.hpp"
#include "index/live/outline.hpp"
#include "kernels/segments.hpp"

namespace nearcode::live {

/// Rising ids in host memory. They take no array for as long as they are consecutive.
class SortedIds {
 public:
  /// It will get at most this many.
  explicit SortedIds(std::int64_t most) : most_(most) {}

  /// Adds ids that are above all those so far.
  void append(const kernels::IdView& ids, std::int32_t first, std::int32_t count);

  [[nodiscard]] kernels::IdView view() const {
    return {array_.empty() ? nullptr : array_.data(), first_, count_};
  }

 private:
  std::vector<std::int64_t> array_;
  std::int64_t most_;
  std::int64_t first_ = 0;
  std::int32_t count_ = 0;
};

/// What a segment is built with, and shares with all its later versions.
class Body {
 public:
  /// `storage` is memory that the back end borrows, if any. `labels` has one for each row, or none.
  Body(const Context& context, std::unique_ptr<engine::Backend> backend, std::shared_ptr<const void> storage,
       SortedIds ids, std::vector<std::int64_t> labels, std::shared_ptr<const lists::Listing> listing = {});

  [[nodiscard]] const engine::Backend& backend() const { return *backend_; }
  [[nodiscard]] Vectors rows() const { return listing_ ? listing_->rows.view : backend_->rows(); }

  /// Only in an approximate index.
  [[nodiscard]] const lists::Listing& listing() const { return *listing_; }

  [[nodiscard]] kernels::IdView host_ids() const { return ids_.view(); }
  [[nodiscard]] kernels::IdView site_ids() const;

  /// Gives each id its row, or -1.
  void find(std::span<const std::int64_t> ids, std::int32_t* rows) const;
  [[nodiscard]] std::span<const std::int64_t> labels() const { return labels_; }

  /// Grouping takes a sort, so it waits for the first search by label. The thread must hold no scratch.
  [[nodiscard]] const engine::Labels& groups(const engine::Site& site) const;

  /// Made at the first update that asks.
  [[nodiscard]] const Outline& outline(const Context& context) const;

  /// Spares that, before the body is shared.
  void take_outline(const Outline& outline) const { outline_ = outline; }

 private:
  std::shared_ptr<const void> storage_;
  std::shared_ptr<const lists::Listing> listing_;
  std::unique_ptr<engine::Backend> backend_;
  SortedIds ids_;
  std::vector<std::int64_t> fences_;  ///< evenly spaced ids of a long array, few enough to stay in the cache
  engine::Array<std::int64_t> gpu_ids_;
  std::vector<std::int64_t> labels_;
  mutable engine::PerProcess<std::mutex> groups_mutex_;
  mutable std::unique_ptr<engine::Labels> groups_;
  mutable engine::PerProcess<std::mutex> outline_mutex_;
  mutable std::optional<Outline> outline_;
};

/// It never changes, and is cheap to copy.
class Segment {
 public:
  explicit Segment(std::shared_ptr<const Body> body) : body_(std::move(body)) {}

  [[nodiscard]] const Body& body() const { return *body_; }
  [[nodiscard]] std::int64_t stored() const { return body_->host_ids().count; }
  [[nodiscard]] std::int64_t size() const { return live_ ? live_->count : stored(); }

  /// The rows that are still there. Both are null if all are.
  [[nodiscard]] const std::uint32_t* host_bits() const { return live_ ? live_->bits.data() : nullptr; }
  [[nodiscard]] engine::Mask mask() const;

  /// The row of each id, or -1.
  [[nodiscard]] std::vector<std::int32_t> find(std::span<const std::int64_t> ids) const;

  [[nodiscard]] Segment without(const engine::Site& site, std::span<const std::int64_t> ids) const;

  /// `body` has the same rows, on the same device.
  [[nodiscard]] Segment with_body(std::shared_ptr<const Body> body) const {
    Segment same = *this;
    same.body_ = std::move(body);
    return same;
  }

 private:
  struct Live {
    std::vector<std::uint32_t> bits;
    engine::Array<std::uint32_t> gpu_bits;
    std::int64_t count = 0;
  };

  std::shared_ptr<const Body> body_;
  std::shared_ptr<const Live> live_;
};

}  // namespace nearcode::live

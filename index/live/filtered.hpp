// A snapshot under a filter, as the engine takes it.
#pragma once

#include <optional>
#include <vector>

#include "index/live/integers.hpp"
#include "index/live/snapshot.hpp"

namespace nearcode::live {

/// The segments that have rows that pass, or one if none does. The snapshot and the filter must outlive it.
class Filtered {
 public:
  struct Target {
    const Body* body;
    engine::Mask mask;
    const engine::Labels* groups;  ///< for an approximate index, in host memory

    [[nodiscard]] std::int64_t passing() const { return mask.bits ? mask.count : body->host_ids().count; }
  };

  Filtered(const Context& context, const Snapshot& snapshot, const Filter& filter,
           const Probing& probing = {});

  [[nodiscard]] const engine::Site& site() const { return site_; }
  [[nodiscard]] const Snapshot& snapshot() const { return snapshot_; }
  [[nodiscard]] const Probing& probing() const { return probing_; }
  [[nodiscard]] Metric metric() const { return snapshot_.options.metric; }
  [[nodiscard]] const std::vector<Target>& targets() const { return targets_; }
  [[nodiscard]] bool has_labels() const { return labels_.has_value(); }

  /// For the queries from `first_query` on.
  [[nodiscard]] engine::Filter filter_of(const Target& target, std::int64_t first_query) const;

  /// Refuses labels that are too few for this many queries, or too many if there are no more.
  void require_labels(std::int64_t queries, bool are_all) const;

 private:
  void mark(const Filter& filter);

  engine::Site site_;
  const Snapshot& snapshot_;
  Probing probing_;
  std::optional<HostIntegers> labels_;
  engine::Array<std::uint32_t> bits_;
  std::vector<Target> targets_;
};

/// Whether the engine's rows are the ids.
bool is_plain(std::span<const Filtered::Target> targets);

}  // namespace nearcode::live

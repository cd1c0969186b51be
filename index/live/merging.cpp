#include "index/live/merging.hpp"

#include <algorithm>
#include <optional>

namespace nearcode::live {
namespace {

/// A segment is merged with the next like it unless it is this many times as large. A row is then rebuilt
/// about half as many times for each segment, and the segments number a logarithm of the rows.
constexpr std::int64_t size_ratio = 8;

/// Rebuilding this many values takes about as long as an update that has few, and spares searches a segment.
constexpr std::int64_t few_values_on_cpu = 1 << 15;
constexpr std::int64_t few_values_on_gpu = 1 << 20;

/// A segment is rewritten once one in this many of its rows has been removed.
constexpr std::int64_t removed_share = 4;

/// Beyond this many segments, unlike rows are merged too. The ratio allows 11 more, and one may lack room.
constexpr std::size_t most_kept_apart = 8;
static_assert(most_kept_apart + 11 + 1 <= kernels::most_segments);

std::int64_t small_segment(const Snapshot& snapshot) {
  if (snapshot.options.small_segment >= 0) return snapshot.options.small_segment;
  return (snapshot.device.is_cuda() ? few_values_on_gpu : few_values_on_cpu) /
         std::max<std::int64_t>(snapshot.dimension, 64);
}

class Planner {
 public:
  Planner(const engine::Site& site, const Snapshot& snapshot, std::span<const Segment> segments,
          const Vectors* added, Merging merging)
      : site_(site), snapshot_(snapshot), segments_(segments), added_(added), merging_(merging) {}

  std::vector<Group> plan() {
    for (std::size_t i = 0; i < segments_.size(); ++i) {
      Group group{{i}, segments_[i].size(), true};
      const bool is_sparse = (segments_[i].stored() - group.rows) * removed_share >= segments_[i].stored();
      group.is_built = !is_sparse || !may_rebuild(group, 0);
      push(std::move(group));
    }
    if (added_ != nullptr) push({{segments_.size()}, added_->rows, false});
    for (Group& group : groups_) {
      if (group.sources.size() > 1 && !outline(group).is_blank()) group.outline = outline(group);
    }
    return std::move(groups_);
  }

 private:
  using Place = std::vector<Group>::iterator;

  void push(Group group) {
    for (auto older = partner_of(group); older != groups_.end(); older = partner_of(group)) {
      group.sources.insert(group.sources.end(), older->sources.begin(), older->sources.end());
      std::ranges::sort(group.sources);
      group.rows += older->rows;
      group.is_built = false;
      groups_.erase(older);
    }
    groups_.push_back(std::move(group));
  }

  Place partner_of(const Group& group) {
    if (std::ranges::none_of(groups_, [&](const Group& older) { return is_due(older, group); }))
      return groups_.end();
    const auto like = std::find_if(groups_.rbegin(), groups_.rend(), [&](const Group& older) {
      return outline(older).is_like(outline(group));
    });
    if (like != groups_.rend() && is_due(*like, group)) return like.base() - 1;
    return groups_.size() >= most_kept_apart && is_due(groups_.back(), group) ? groups_.end() - 1
                                                                              : groups_.end();
  }

  [[nodiscard]] bool is_due(const Group& older, const Group& newer) const {
    const bool is_small = !newer.is_built && older.rows + newer.rows <= small_segment(snapshot_);
    return (is_small || older.rows < size_ratio * newer.rows) && may_rebuild(older, newer.rows) &&
           may_rebuild(newer, older.rows);
  }

  /// The old rows stay until the new are built. Without room for both, the largest segment would end up in
  /// host memory, so it waits.
  [[nodiscard]] bool may_rebuild(const Group& group, std::int64_t more_rows) const {
    if (merging_ == Merging::none) return false;
    const auto largest = std::ranges::max_element(segments_, {}, &Segment::size) - segments_.begin();
    if (std::ranges::count(group.sources, largest) == 0) return true;
    if (!snapshot_.has_codes())
      return has_room(site_, group.rows + more_rows, snapshot_.dimension, snapshot_.type);
    // Codes need no copies, which for rows of bytes are three parts in four.
    return has_room(site_, group.rows + more_rows, snapshot_.quantizer->codec()->code_bytes() / 4,
                    ElementType::uint8);
  }

  /// That of its largest source.
  const Outline& outline(const Group& group) {
    const std::size_t source = std::ranges::max(group.sources, {}, [&](std::size_t i) {
      return i < segments_.size() ? segments_[i].size() : added_->rows;
    });
    if (source < segments_.size()) return segments_[source].body().outline(site_.context());
    if (!of_added_) of_added_.emplace(site_.context(), *added_, snapshot_.options.metric);
    return *of_added_;
  }

  const engine::Site& site_;
  const Snapshot& snapshot_;
  std::span<const Segment> segments_;
  const Vectors* added_;
  Merging merging_;
  std::optional<Outline> of_added_;
  std::vector<Group> groups_;
};

}  // namespace

bool has_room(const engine::Site& site, std::int64_t rows, std::int64_t dimension, ElementType type) {
  if (!site.device().is_cuda()) return true;
  const std::size_t budget = site.scratch_pool().usage().budget;
  const std::size_t for_searches = std::clamp<std::size_t>(budget / 8, 4U << 20U, 512U << 20U);
  return rows * (dimension * (size_of(type) + 3) + 64) + for_searches <= site.room();
}

std::vector<Group> plan_groups(const engine::Site& site, const Snapshot& snapshot,
                               std::span<const Segment> segments, const Vectors* added, Merging merging) {
  return Planner(site, snapshot, segments, added, merging).plan();
}

}  // namespace nearcode::live

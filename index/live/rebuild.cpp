#include "index/live/rebuild.hpp"

#include <algorithm>

#include "engine/copy.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/resources.hpp"
#include "engine/segments.hpp"
#include "index/backends.hpp"

namespace nearcode::live {
namespace {

/// A segment is merged with the next unless it is this many times as large. A row is then rebuilt about half
/// as many times for each segment, and the segments number a logarithm of the rows.
constexpr std::int64_t size_ratio = 8;

/// Rebuilding this many values takes about as long as an update that has few, and spares searches a segment.
constexpr std::int64_t few_values_on_cpu = 1 << 15;
constexpr std::int64_t few_values_on_gpu = 1 << 23;

/// A segment is rewritten once one in this many of its rows has been removed.
constexpr std::int64_t removed_share = 4;

/// Whether a GPU's budget holds a new segment, with the copies for its screens, and still has room to search.
bool has_room(const engine::Site& site, std::int64_t rows, std::int64_t dimension, ElementType type) {
  if (!site.device().is_cuda()) return true;
  const std::size_t budget = engine::cuda::device_pool(site.context(), site.device().ordinal).usage().budget;
  const std::size_t for_searches = std::clamp<std::size_t>(budget / 8, 4U << 20U, 512U << 20U);
  return rows * (dimension * (size_of(type) + 3) + 64) + for_searches <= site.room();
}

std::int64_t small_segment(const Snapshot& snapshot) {
  if (snapshot.options.small_segment >= 0) return snapshot.options.small_segment;
  return (snapshot.device.is_cuda() ? few_values_on_gpu : few_values_on_cpu) /
         std::max<std::int64_t>(snapshot.dimension, 64);
}

/// Sources that become one segment.
struct Group {
  std::size_t first;
  std::size_t count;
  std::int64_t rows;
  bool is_built;  ///< it is one segment that stays as it is
};

std::vector<Group> plan_groups(const engine::Site& site, const Snapshot& snapshot,
                               std::span<const Segment> segments, const TaggedRows* added, Merging merging) {
  const std::int64_t few_rows = small_segment(snapshot);
  std::vector<Group> groups;
  // The old rows stay until the new are built. Without room for both, the oldest and largest segment would
  // end up in host memory, so it waits.
  const auto may_rebuild = [&](std::size_t first, std::int64_t rows) {
    return merging == Merging::due && (first > 0 || has_room(site, rows, snapshot.dimension, snapshot.type));
  };
  const auto push = [&](Group group) {
    for (; !groups.empty(); groups.pop_back()) {
      const Group& older = groups.back();
      const std::int64_t rows = older.rows + group.rows;
      const bool is_due = older.rows < size_ratio * group.rows || (!group.is_built && rows <= few_rows);
      if (!is_due || !may_rebuild(older.first, rows)) break;
      group = {older.first, older.count + group.count, rows, false};
    }
    groups.push_back(group);
  };
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const std::int64_t rows = segments[i].size();
    const bool is_sparse = (segments[i].stored() - rows) * removed_share >= segments[i].stored();
    push({i, 1, rows, !is_sparse || !may_rebuild(i, rows)});
  }
  if (added != nullptr) push({segments.size(), 1, added->ids.count, false});
  return groups;
}

using Storage = std::shared_ptr<const engine::Array<std::byte>>;

Storage allocate_rows(const engine::Site& site, std::int64_t bytes) {
  return std::make_shared<engine::Array<std::byte>>(site.array<std::byte>(bytes, "the index"));
}

/// Makes `rows` a view that the site can read, and returns what keeps it valid.
std::shared_ptr<const void> make_readable(const engine::Site& site, Vectors& rows) {
  engine::check_memory("new rows", rows.data, rows.device);
  if (rows.device == site.device()) return nullptr;
  const std::size_t bytes = engine::dense_bytes(rows);
  if (has_room(site, rows.rows, rows.dimension, rows.type)) {
    const Storage copy = allocate_rows(site, static_cast<std::int64_t>(bytes));
    rows = site.bring(rows, copy->data());
    return copy;
  }
  const auto pinned = std::make_shared<engine::Block>(
      engine::cuda::pinned_pool(site.context(), site.device().ordinal).allocate(bytes, "the new rows"));
  site.wait();  // the caller's stream may still be writing them
  rows = engine::copy_dense(site.context().resources().threads, rows, pinned->data());
  return pinned;
}

/// Copies the selection to the site, or to host memory if it has no room. The caller's rows come last.
std::pair<Vectors, Storage> gather(const engine::Site& site, Selection selection, bool has_new_rows,
                                   std::int64_t dimension) {
  ElementType type = selection.sources.front().type;
  for (const Vectors& source : selection.sources) type = common_type(type, source.type);
  const auto readable = has_new_rows ? make_readable(site, selection.sources.back()) : nullptr;
  const engine::Site home(site.context(),
                          has_room(site, selection.rows, dimension, type) ? site.device() : Device::cpu());
  const Storage storage =
      allocate_rows(home, selection.rows * dimension * static_cast<std::int64_t>(size_of(type)));
  selection.copy(site, 0, selection.rows, storage->data(), type, home.device());
  return {Vectors(storage->data(), type, selection.rows, dimension, home.device()), storage};
}

/// `sources` ends with `added`, unless that is null. The back end goes to the device of `placing`.
Segment build_segment(const engine::Site& site, const Context& placing, const Snapshot& snapshot,
                      std::span<const TaggedRows> sources, const TaggedRows* added) {
  Merged merged(sources);
  IndexOptions options = snapshot.options;
  Vectors rows(nullptr, snapshot.type, 0, snapshot.dimension);
  Storage storage;
  const bool is_as_given = sources.size() == 1 && added != nullptr && added->order == nullptr;
  if (is_as_given) {
    rows = added->rows;
  } else if (!sources.empty()) {
    std::tie(rows, storage) = gather(site, std::move(merged.selection), added != nullptr, snapshot.dimension);
    options.borrow = true;
  }
  const Device memory = added != nullptr ? added->rows.device : rows.device;
  std::unique_ptr<engine::Backend> backend;
  try {
    backend = make_backend(placing, rows, memory, options);
  } catch (const InvalidInput&) {
    // The fault is in the new rows. By themselves, they are refused by the row that the caller knows.
    if (added != nullptr && !is_as_given) make_backend(placing, added->rows, memory, options);
    throw;
  }
  if (storage && backend->rows().data != storage->data()) storage.reset();
  return Segment(std::make_shared<const Body>(site.context(), std::move(backend), std::move(storage),
                                              std::move(merged.ids), std::move(merged.labels)));
}

}  // namespace

Snapshot rebuilt(const Context& context, const Snapshot& snapshot, const TaggedRows* added, Merging merging) {
  std::vector<Segment> segments = snapshot.segments;
  std::erase_if(segments, [](const Segment& segment) { return segment.size() == 0; });
  std::vector<TaggedRows> sources = tagged_rows(segments);
  if (added != nullptr) sources.push_back(*added);

  const engine::Site site(context, snapshot.device);
  std::vector<Group> groups = plan_groups(site, snapshot, segments, added, merging);
  if (groups.empty()) groups.push_back({0, 0, 0, false});
  const Context placing = snapshot.may_move && groups.size() == 1 ? context.with_device({}) : site.context();

  Snapshot next = snapshot;
  next.segments.clear();
  for (const Group& group : groups) {
    next.segments.push_back(group.is_built
                                ? segments[group.first]
                                : build_segment(site, placing, snapshot,
                                                std::span(sources).subspan(group.first, group.count),
                                                &group == &groups.back() ? added : nullptr));
  }
  next.device = next.segments.front().body().backend().device();
  next.may_move = next.may_move && !next.device.is_cuda();
  return next;
}

}  // namespace nearcode::live

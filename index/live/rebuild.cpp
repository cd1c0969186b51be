#include "index/live/rebuild.hpp"

#include <tuple>

#include "engine/copy.hpp"
#include "engine/devices.hpp"
#include "index/backends.hpp"

namespace nearcode::live {
namespace {

using Storage = std::shared_ptr<const engine::Array<std::byte>>;

Storage allocate_rows(const engine::Site& site, std::int64_t bytes) {
  return std::make_shared<engine::Array<std::byte>>(site.array<std::byte>(bytes, "the index"));
}

/// Makes `rows` a view that the site can read, and returns what keeps it valid.
std::shared_ptr<const void> make_readable(const engine::Site& site, Vectors& rows) {
  engine::check_memory(site.context(), "new rows", rows.data, rows.device);
  if (site.holds(rows.device)) return nullptr;
  const std::size_t bytes = engine::dense_bytes(rows);
  if (has_room(site, rows.rows, rows.dimension, rows.type)) {
    const Storage copy = allocate_rows(site, static_cast<std::int64_t>(bytes));
    rows = site.bring(rows, copy->data());
    return copy;
  }
  const auto pinned = std::make_shared<engine::Block>(site.staging_pool().allocate(bytes, "the new rows"));
  site.wait();  // the caller's stream may still be writing them
  rows = engine::copy_dense(site.threads(), rows, pinned->data());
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

/// The lists and codes of the selected rows of `sources`.
lists::Coding gather_coding(const Context& context, const lists::Quantizer& quantizer, Selection selection,
                            std::span<const TaggedRows> sources) {
  lists::Coding coding = quantizer.allocate_coding(context, selection.rows);
  for (const auto part : {&lists::Coding::lists, &lists::Coding::codes}) {
    const lists::Held& to = coding.*part;
    if (to.view.dimension == 0) continue;
    selection.sources.clear();
    for (const TaggedRows& source : sources) selection.sources.push_back((source.coding->*part).view);
    selection.copy(engine::Site(context, Device::cpu()), 0, selection.rows, to.to_fill(), to.view.type,
                   Device::cpu());
  }
  return coding;
}

}  // namespace

Segment build_segment(const engine::Site& site, const Context& placing, const Snapshot& snapshot,
                      std::span<const TaggedRows> sources, const TaggedRows* added) {
  Merged merged(sources);
  IndexOptions options = snapshot.options;
  Vectors rows(nullptr, snapshot.type, 0, snapshot.dimension);
  Storage storage;
  const bool is_as_given = sources.size() == 1 && added != nullptr && added->order == nullptr;
  lists::Coding coding;
  if (snapshot.quantizer) {
    coding = is_as_given ? *added->coding
                         : gather_coding(site.context(), *snapshot.quantizer, merged.selection, sources);
  }
  if (is_as_given) {
    rows = added->rows;
  } else if (!sources.empty() && snapshot.keeps_rows()) {
    std::tie(rows, storage) = gather(site, std::move(merged.selection), added != nullptr, snapshot.dimension);
    options.borrow = true;
  }
  const Device memory = added != nullptr ? added->rows.device : rows.device;
  if (snapshot.quantizer) {
    auto [listing, backend] =
        lists::list_rows(placing, *snapshot.quantizer, {rows, storage}, std::move(coding), memory, options);
    return Segment(std::make_shared<const Body>(site.context(), std::move(backend), nullptr,
                                                std::move(merged.ids), std::move(merged.labels),
                                                std::move(listing)));
  }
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

void read_rows(const Context& context, const Snapshot& snapshot, Selection selection, void* to,
               ElementType type, Device memory) {
  const std::vector<TaggedRows> sources = tagged_rows(snapshot.segments);
  lists::Held decoded;
  if (snapshot.keeps_rows()) {
    for (const TaggedRows& source : sources) selection.sources.push_back(source.rows);
  } else {
    decoded =
        snapshot.quantizer->decode(context, gather_coding(context, *snapshot.quantizer, selection, sources));
    selection = {.sources = {decoded.view}, .runs = {{0, 0, 0}}, .rows = selection.rows};
  }
  selection.copy(engine::Site(context, snapshot.home_of_rows()), 0, selection.rows, to, type, memory);
}

Snapshot rebuilt(const Context& context, const Snapshot& snapshot, const TaggedRows* added, Merging merging) {
  std::vector<Segment> segments = snapshot.segments;
  std::erase_if(segments, [](const Segment& segment) { return segment.size() == 0; });
  std::vector<TaggedRows> sources = tagged_rows(segments);
  if (added != nullptr) sources.push_back(*added);

  const engine::Site site(context, snapshot.device);
  std::vector<Group> groups = plan_groups(site, snapshot, segments, added ? &added->rows : nullptr, merging);
  if (groups.empty()) groups.push_back({{}, 0, false});
  const Context placing = snapshot.may_move && groups.size() == 1 ? context.with_device({}) : site.context();
  const engine::Site home(context, snapshot.home_of_rows());

  Snapshot next = snapshot;
  next.segments.clear();
  for (const Group& group : groups) {
    std::vector<TaggedRows> own;
    own.reserve(group.sources.size());
    for (const std::size_t source : group.sources) own.push_back(sources[source]);
    next.segments.push_back(group.is_built ? segments[group.sources.front()]
                                           : build_segment(home, placing, snapshot, own,
                                                           &group == &groups.back() ? added : nullptr));
    if (group.outline) next.segments.back().body().take_outline(*group.outline);
  }
  next.device = next.segments.front().body().backend().device();
  next.may_move = next.may_move && !next.device.is_cuda();
  return next;
}

}  // namespace nearcode::live

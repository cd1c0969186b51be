#include "index/live/update.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "index/checks.hpp"
#include "index/lists/training.hpp"
#include "index/lists/tune.hpp"
#include "index/live/integers.hpp"
#include "index/live/rebuild.hpp"

namespace nearcode::live {
namespace {

/// New rows with their ids checked and sorted.
class NewRows {
 public:
  NewRows(const Context& context, const Vectors& rows, const RowTags& tags, std::int64_t highest_id) {
    tagged_.rows = rows;
    tagged_.ids.count = static_cast<std::int32_t>(rows.rows);
    if (tags.labels) tagged_.labels = one_a_row(labels_, context, "labels", *tags.labels).data();
    if (tags.ids) {
      sort_ids(one_a_row(ids_, context, "ids", *tags.ids));
    } else if (highest_id > INT64_MAX - rows.rows) {
      throw InvalidInput(
          fmt::format("the index has held id {}, so {} automatic ids would pass {}; give the ids", highest_id,
                      rows.rows, INT64_MAX));
    } else if (rows.rows > 0) {
      tagged_.ids.first = highest_id + 1;
    }
  }

  [[nodiscard]] const TaggedRows& tagged() const { return tagged_; }

  [[nodiscard]] TaggedRows tagged(const lists::Coding& coding) const {
    TaggedRows coded = tagged_;
    coded.coding = &coding;
    return coded;
  }

  /// In the caller's order. Automatic ones are left out, since they are always new.
  [[nodiscard]] std::span<const std::int64_t> given_ids() const {
    return ids_ ? ids_->values() : std::span<const std::int64_t>();
  }

 private:
  std::span<const std::int64_t> one_a_row(std::optional<HostIntegers>& kept, const Context& context,
                                          const char* what, const Integers& values) const {
    if (values.size != tagged_.rows.rows) {
      throw InvalidInput(fmt::format("there are {} {}; expected {}, one for each row", values.size, what,
                                     tagged_.rows.rows));
    }
    return kept.emplace(context, what, values).values();
  }

  void sort_ids(std::span<const std::int64_t> ids) {
    if (ids.empty()) return;
    if (const auto bad = std::ranges::find_if(ids, [](std::int64_t id) { return id < 0; }); bad != ids.end())
      throw InvalidInput(fmt::format("the id of row {} is {}; expected 0 or more", bad - ids.begin(), *bad));
    tagged_.ids.array = ids.data();
    if (std::ranges::adjacent_find(ids, std::greater_equal()) == ids.end()) return;

    std::vector<std::pair<std::int64_t, std::int32_t>> pairs;
    pairs.reserve(ids.size());
    for (const std::int64_t id : ids) pairs.emplace_back(id, pairs.size());
    std::ranges::sort(pairs);
    for (const auto& [id, row] : pairs) {
      if (!sorted_.empty() && sorted_.back() == id) {
        throw InvalidInput(
            fmt::format("rows {} and {} both have id {}; expected distinct ids", order_.back(), row, id));
      }
      sorted_.push_back(id);
      order_.push_back(row);
    }
    tagged_.ids.array = sorted_.data();
    tagged_.order = order_.data();
  }

  std::optional<HostIntegers> ids_;
  std::optional<HostIntegers> labels_;
  std::vector<std::int64_t> sorted_;
  std::vector<std::int32_t> order_;
  TaggedRows tagged_;
};

/// Makes the snapshot's description cover the new rows. An empty index takes on theirs.
void describe(Snapshot& snapshot, const TaggedRows& rows) {
  const bool has_labels = rows.labels != nullptr && rows.ids.count > 0;
  const std::int64_t size = snapshot.size();
  if (size > 0 && has_labels != snapshot.has_labels) {
    throw InvalidInput(has_labels
                           ? "the new rows have labels but the index's rows have none"
                           : "the new rows have no labels but the index's rows do; expected one for each");
  }
  snapshot.has_labels = has_labels;
  snapshot.type = size == 0 ? rows.rows.type : common_type(snapshot.type, rows.rows.type);
  if (!snapshot.keeps_rows()) snapshot.type = ElementType::float32;
  if (rows.ids.count > 0)
    snapshot.highest_id = std::max(snapshot.highest_id, rows.ids.at(rows.ids.count - 1));
}

void mark_removed(const Context& context, Snapshot& snapshot, std::span<const std::int64_t> ids) {
  const engine::Site site(context, snapshot.device);
  for (Segment& segment : snapshot.segments) segment = segment.without(site, ids);
}

void refuse_present(const Snapshot& snapshot, std::span<const std::int64_t> ids) {
  std::size_t first = ids.size();
  for (const Segment& segment : snapshot.segments) {
    const std::vector<std::int32_t> rows = segment.find(ids.first(first));
    first = std::ranges::find_if(rows, [](std::int32_t row) { return row >= 0; }) - rows.begin();
  }
  if (first == ids.size()) return;
  throw InvalidInput(fmt::format(
      "the id of row {} is {}, which the index holds already; expected a new id, or to be told to replace",
      first, ids[first]));
}

Snapshot start(const Context& context, const NewRows& first, const IndexOptions& options,
               const Learned& learned) {
  const TaggedRows rows = first.tagged(learned.coding);
  const bool is_automatic = context.device().kind == Device::Kind::automatic;
  Snapshot snapshot{.dimension = rows.rows.dimension,
                    .options = options,
                    .device = is_automatic ? rows.rows.device : context.device(),
                    .may_move = is_automatic,
                    .quantizer = learned.quantizer};
  describe(snapshot, rows);
  snapshot = rebuilt(context, snapshot, &rows, Merging::none);
  snapshot.options.borrow = false;
  snapshot.options.lists = {};
  snapshot.options.codec = {};
  return snapshot;
}

Snapshot with_segment(const Context& context, const Snapshot& snapshot, const TaggedRows& added) {
  try {
    return rebuilt(context, snapshot, &added, Merging::due);
  } catch (const OutOfMemory&) {
    if (std::ssize(snapshot.segments) == kernels::most_segments) throw;
  }
  return rebuilt(context, snapshot, &added, Merging::none);
}

}  // namespace

Snapshot first_snapshot(const Context& context, const Vectors& rows, const IndexOptions& options,
                        const RowTags& tags) {
  checks::base(rows);
  checks::reachable("base", rows.device, context.device());
  const NewRows first(context, rows, tags, -1);
  Learned learned;
  if (lists::is_approximate(options)) {
    const engine::Site site(
        context, lists::choose_list_device(context, rows.rows, rows.dimension, rows.device, options));
    learned.quantizer = lists::train(site, rows, options);
    learned.coding = learned.quantizer->encode(site, rows);
  }
  Snapshot snapshot = start(context, first, options, learned);
  lists::refresh_defaults(context, snapshot);
  return snapshot;
}

Snapshot loaded_snapshot(const Context& context, const Vectors& rows, const IndexOptions& options,
                         const RowTags& tags, const Learned& learned) {
  return start(context, NewRows(context, rows, tags, -1), options, learned);
}

Snapshot with_rows(const Context& context, Snapshot snapshot, const Vectors& rows, const RowTags& tags,
                   IfPresent if_present, std::int64_t& first_id) {
  checks::same_dimension("new rows", rows.dimension, "index", snapshot.dimension);
  checks::base(rows);
  engine::check_type(snapshot.options.metric, "new rows", rows.type);
  checks::reachable("new rows", rows.device, snapshot.device);
  const NewRows added(context, rows, tags, snapshot.highest_id);
  first_id = -1;
  if (rows.rows == 0) return snapshot;
  first_id = tags.ids ? added.given_ids().front() : added.tagged().ids.first;

  const bool may_be_present = added.tagged().ids.at(0) <= snapshot.highest_id;
  describe(snapshot, added.tagged());
  if (may_be_present) {
    if_present == IfPresent::replace ? mark_removed(context, snapshot, added.given_ids())
                                     : refuse_present(snapshot, added.given_ids());
  }
  if (const std::int64_t size = snapshot.size() + rows.rows; size > max_rows)
    throw InvalidInput(fmt::format("the index would have {} rows; it holds at most {}", size, max_rows));
  lists::Coding coding;
  if (snapshot.quantizer) {
    const engine::Site site(context, snapshot.device);
    site.wait();  // the caller's stream may still be writing host memory
    lists::check_values(context, "base", rows);
    coding = snapshot.quantizer->encode(site, rows);
  }
  snapshot = with_segment(context, snapshot, added.tagged(coding));
  lists::refresh_defaults(context, snapshot);
  return snapshot;
}

Snapshot without_ids(const Context& context, Snapshot snapshot, std::span<const std::int64_t> ids) {
  mark_removed(context, snapshot, ids);
  try {
    snapshot = rebuilt(context, snapshot, nullptr, Merging::due);
    Snapshot measured = snapshot;
    lists::refresh_defaults(context, measured);
    return measured;
  } catch (const OutOfMemory&) {
    return snapshot;  // a later update does what is left
  }
}

}  // namespace nearcode::live

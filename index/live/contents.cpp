// The members of Index that update it and read its rows back.
#include <fmt/format.h>

#include <algorithm>

#include "engine/devices.hpp"
#include "index/checks.hpp"
#include "index/live/integers.hpp"
#include "index/live/rebuild.hpp"
#include "index/live/update.hpp"

namespace nearcode {
namespace {

struct Place {
  std::int32_t segment = -1;
  std::int32_t row = -1;
};

std::vector<Place> locate(const Context& context, const live::Snapshot& snapshot, const Integers& list) {
  const live::HostIntegers ids(context, "ids", list);
  std::vector<Place> places(list.size);
  for (int segment = 0; segment < std::ssize(snapshot.segments); ++segment) {
    const std::vector<std::int32_t> rows = snapshot.segments[segment].find(ids.values());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] >= 0) places[i] = {segment, rows[i]};
    }
  }
  if (const auto lacking = std::ranges::find(places, -1, &Place::row); lacking != places.end()) {
    const auto position = lacking - places.begin();
    throw InvalidInput(fmt::format("the index has no row with id {}, which is at position {} of the ids",
                                   ids.values()[position], position));
  }
  return places;
}

}  // namespace

std::int64_t Index::add(const Context& context, Vectors rows, const RowTags& tags, IfPresent if_present) {
  std::int64_t first_id = -1;
  checks::reporting_memory("an update", [&] {
    state_->update([&](const live::Snapshot& present) {
      // A back end calls them its base.
      return engine::numbered_from(
          "new rows", 0, [&] { return live::with_rows(context, present, rows, tags, if_present, first_id); });
    });
  });
  return first_id;
}

std::int64_t Index::remove(const Context& context, Integers ids) {
  std::int64_t removed = 0;
  checks::reporting_memory("an update", [&] {
    const live::HostIntegers list(context, "ids", ids);
    state_->update([&](const live::Snapshot& present) {
      live::Snapshot next = live::without_ids(context, present, list.values());
      removed = present.size() - next.size();
      return next;
    });
  });
  return removed;
}

void Index::set_label_names(std::vector<std::string> names) {
  checks::reporting_memory("an update", [&] {
    state_->update([&](live::Snapshot next) {
      next.label_names = std::make_shared<const std::vector<std::string>>(std::move(names));
      return next;
    });
  });
}

Index Index::snapshot() const {
  return checks::reporting_memory("a snapshot",
                                  [&] { return Index(std::make_unique<live::State>(*state_->read())); });
}

void Index::get(const Context& context, Integers ids, void* rows, ElementType type, Device memory) const {
  const auto snapshot = state_->read();
  if (live::common_type(snapshot->type, type) != type) {
    throw InvalidInput(fmt::format("the rows are asked for as {}; expected a type that holds the index's {}",
                                   to_string(type), to_string(snapshot->type)));
  }
  checks::reporting_memory("the reading of rows", [&] {
    live::Selection selection;
    for (const Place& place : locate(context, *snapshot, ids)) selection.append(place.segment, place.row, 1);
    checks::vectors("rows", {rows, type, ids.size, snapshot->dimension});
    checks::reachable("rows", memory, snapshot->device);
    if (ids.size > 0) engine::check_memory(context, "rows", rows, memory);
    live::read_rows(context, *snapshot, std::move(selection), rows, type, memory);
  });
}

std::vector<std::int64_t> Index::labels_of(const Context& context, Integers ids) const {
  const auto snapshot = state_->read();
  if (!snapshot->has_labels && snapshot->size() > 0) throw InvalidInput("the index's rows have no labels");
  return checks::reporting_memory("the reading of labels", [&] {
    std::vector<std::int64_t> labels;
    for (const Place& place : locate(context, *snapshot, ids))
      labels.push_back(snapshot->segments[place.segment].body().labels()[place.row]);
    return labels;
  });
}

bool Index::contains(std::int64_t id) const {
  const auto snapshot = state_->read();
  return checks::reporting_memory("the finding of an id", [&] {
    return std::ranges::any_of(snapshot->segments, [&](const live::Segment& segment) {
      return segment.find({&id, 1})[0] >= 0;
    });
  });
}

std::vector<std::int64_t> Index::ids() const {
  const auto snapshot = state_->read();
  return checks::reporting_memory("the listing of ids", [&] {
    const live::Merged rows(live::tagged_rows(snapshot->segments));
    std::vector<std::int64_t> all(rows.selection.rows);
    const kernels::IdView view = rows.ids.view();
    for (std::int32_t row = 0; row < view.count; ++row) all[row] = view.at(row);
    return all;
  });
}

std::vector<std::string> Index::label_names() const {
  const auto names = state_->read()->label_names;
  return checks::reporting_memory("the listing of names",
                                  [&] { return names ? *names : std::vector<std::string>(); });
}

std::int64_t Index::lists() const {
  const auto quantizer = state_->read()->quantizer;
  return quantizer ? quantizer->lists() : 0;
}

std::vector<float> Index::centroids() const {
  const auto quantizer = state_->read()->quantizer;
  return checks::reporting_memory("the listing of centroids",
                                  [&] { return quantizer ? quantizer->centroids() : std::vector<float>(); });
}

std::optional<Codec> Index::codec() const {
  const auto quantizer = state_->read()->quantizer;
  return quantizer ? quantizer->codec() : std::nullopt;
}

bool Index::keeps_rows() const { return state_->read()->keeps_rows(); }
Tuning Index::tuning() const { return state_->read()->tuning; }
std::int64_t Index::highest_id() const { return state_->read()->highest_id; }
bool Index::has_labels() const { return state_->read()->has_labels; }
std::int64_t Index::size() const { return state_->read()->size(); }
std::int64_t Index::dimension() const { return state_->read()->dimension; }
Metric Index::metric() const { return state_->read()->options.metric; }
ElementType Index::element_type() const { return state_->read()->type; }
Device Index::device() const { return state_->read()->device; }

}  // namespace nearcode

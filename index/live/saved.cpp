// An index in a file (docs/saved-files.md). Rows are written in order of id, so the file does not show how
// they were added or where they were kept.
#include "index/live/saved.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "index/checks.hpp"
#include "index/file/reader.hpp"
#include "index/file/writer.hpp"
#include "index/lists/sections.hpp"

namespace nearcode {
namespace live {
namespace {

constexpr std::string_view kind = "index";

void write_names(const std::vector<std::string>& names, file::Writer& writer) {
  writer.set("label_names", std::ssize(names));
  std::vector<std::uint64_t> offsets = {0};
  writer.begin("label_name_text");
  for (const std::string& name : names) {
    writer.append(name.data(), name.size());
    offsets.push_back(offsets.back() + name.size());
  }
  writer.add("label_name_offsets", offsets.data(), offsets.size());
}

void write(const Context& context, const Snapshot& snapshot, file::Writer& writer) {
  const Merged rows(tagged_rows(snapshot.segments));
  writer.set("metric", to_string(snapshot.options.metric));
  writer.set("type", to_string(snapshot.type));
  writer.set("rows", rows.selection.rows);
  writer.set("dimension", snapshot.dimension);
  writer.set("highest_id", snapshot.highest_id);
  if (snapshot.keeps_rows()) {
    rows.selection.write(engine::Site(context, snapshot.home_of_rows()), snapshot.type, "rows", writer);
  }
  if (snapshot.quantizer) lists::write(context, snapshot, rows.selection, writer);
  if (const kernels::IdView ids = rows.ids.view(); ids.array != nullptr || ids.first != 0) {
    writer.begin("ids");
    std::vector<std::int64_t> counted(ids.array == nullptr ? ids.count : 0);
    for (std::size_t row = 0; row < counted.size(); ++row)
      counted[row] = ids.at(static_cast<std::int64_t>(row));
    writer.append(ids.array == nullptr ? counted.data() : ids.array, ids.count);
  }
  if (!rows.labels.empty()) writer.add("labels", rows.labels.data(), rows.labels.size());
  if (snapshot.label_names && !snapshot.label_names->empty()) write_names(*snapshot.label_names, writer);
  writer.finish();
}

SavedIndex describe(const file::Reader& reader) {
  return reader.naming_errors([&] {
    SavedIndex saved{.rows = reader.integer("rows", 0, max_rows),
                     .dimension = reader.integer("dimension", 1, max_dimension),
                     .type = parse_element_type(reader.text("type")),
                     .metric = parse_metric(reader.text("metric")),
                     .highest_id = reader.integer("highest_id", -1, INT64_MAX),
                     .has_labels = reader.has_section("labels")};
    lists::describe(reader, saved);
    return saved;
  });
}

std::vector<std::string> read_names(const file::Reader& reader) {
  const auto offsets =
      reader.array<std::uint64_t>("label_name_offsets", reader.integer("label_names", 0, max_rows) + 1);
  if (!std::ranges::is_sorted(offsets)) reader.refuse("the offsets of its label names do not rise");
  const char* text = reader.array<char>("label_name_text", offsets.back()).data();
  std::vector<std::string> names;
  for (std::size_t i = 1; i < offsets.size(); ++i)
    names.emplace_back(text + offsets[i - 1], text + offsets[i]);
  return names;
}

std::unique_ptr<State> read(const Context& context, const std::shared_ptr<const file::Reader>& file,
                            IndexOptions options) {
  const file::Reader& reader = *file;
  const SavedIndex saved = describe(reader);
  options.metric = saved.metric;
  options.borrow = options.borrow && saved.codec;
  options.keep_rows = saved.keeps_rows;
  options.seed = saved.seed;
  Vectors rows(nullptr, saved.type, saved.rows, saved.dimension);
  if (saved.keeps_rows)
    rows.data = reader.array<std::byte>("rows", saved.rows * saved.dimension * size_of(saved.type)).data();
  const auto one_a_row = [&](std::string_view name) -> std::optional<Integers> {
    if (!reader.has_section(name)) return std::nullopt;
    return Integers(reader.array<std::int64_t>(name, saved.rows).data(), saved.rows);
  };
  Snapshot snapshot = reader.naming_errors([&] {
    if (saved.codec && saved.keeps_rows)
      lists::check_values(context, "base", rows);  // no back end reads them
    return loaded_snapshot(
        context, rows, options, {one_a_row("ids"), one_a_row("labels")},
        saved.is_approximate() ? lists::read(context, file, saved, options.borrow) : Learned());
  });
  if (snapshot.highest_id > saved.highest_id)
    reader.refuse(
        fmt::format("it has id {}, above its highest_id of {}", snapshot.highest_id, saved.highest_id));
  snapshot.highest_id = saved.highest_id;
  snapshot.tuning = saved.tuning;
  snapshot.measured_rows = saved.measured_rows;
  if (reader.has_property("label_names"))
    snapshot.label_names = std::make_shared<const std::vector<std::string>>(read_names(reader));
  return std::make_unique<State>(std::move(snapshot));
}

}  // namespace

SavedIndex describe_saved(const Context& context, const std::filesystem::path& path) {
  return describe(file::Reader(context, kind, path));
}

}  // namespace live

void Index::save(const Context& context, const std::filesystem::path& path) const {
  checks::reporting_memory("a save", [&] {
    file::Writer writer(context, live::kind, path);
    live::write(context, *state_->read(), writer);
  });
}

std::string Index::to_bytes(const Context& context) const {
  return checks::reporting_memory("a save", [&] {
    std::string bytes;
    file::Writer writer(context, live::kind, &bytes);
    live::write(context, *state_->read(), writer);
    return bytes;
  });
}

Index Index::load(const Context& context, const std::filesystem::path& path, const IndexOptions& options) {
  return checks::reporting_memory("a load", [&] {
    return Index(
        live::read(context, std::make_shared<const file::Reader>(context, live::kind, path), options));
  });
}

Index Index::from_bytes(const Context& context, std::string_view bytes, const IndexOptions& options) {
  return checks::reporting_memory("a load", [&] {
    IndexOptions copying = options;
    copying.borrow = false;
    return Index(live::read(
        context, std::make_shared<const file::Reader>(context, live::kind, bytes, "the saved index"),
        copying));
  });
}

}  // namespace nearcode

#include "index/lists/sections.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "index/codecs/sections.hpp"
#include "index/lists/training.hpp"

namespace nearcode::lists {

void write(const Context& context, const live::Snapshot& snapshot, const live::Selection& rows,
           file::Writer& writer) {
  const Quantizer& quantizer = *snapshot.quantizer;
  writer.set("lists", quantizer.lists());
  writer.set("seed", std::bit_cast<std::int64_t>(snapshot.options.seed));
  writer.set("tuning.probes", snapshot.tuning.probes);
  writer.set("tuning.rerank", snapshot.tuning.rerank);
  writer.set("tuning.k", snapshot.tuning.k);
  writer.set("tuning.rows", snapshot.measured_rows);
  writer.add("tuning.recall", &snapshot.tuning.recall, 1);
  const auto write_part = [&](std::string_view name, Held Coding::*part) {
    live::Selection selection = rows;
    selection.sources.clear();
    for (const live::Segment& segment : snapshot.segments)
      selection.sources.push_back((segment.body().listing().coding.*part).view);
    selection.write(Site(context, Device::cpu()), selection.sources.front().type, name, writer);
  };
  if (quantizer.lists() > 0) {
    writer.add("centroids", quantizer.centroids().data(), quantizer.centroids().size());
    write_part("lists", &Coding::lists);
  }
  if (quantizer.codec()) {
    codecs::write(writer, *quantizer.codec());
    write_part("codes", &Coding::codes);
  }
}

void describe(const file::Reader& reader, live::SavedIndex& saved) {
  if (!reader.has_property("lists")) return;
  check_metric(saved.metric);
  if (reader.has_property("codec.spec")) saved.codec = parse_codec(reader.text("codec.spec"));
  saved.lists = reader.integer("lists", saved.codec ? 0 : 1, max_rows);
  saved.keeps_rows = !saved.codec || reader.has_section("rows");
  const bool reranks = saved.codec && saved.keeps_rows;
  saved.tuning = {
      .probes = reader.integer("tuning.probes", std::min<std::int64_t>(saved.lists, 1), saved.lists),
      .rerank = reader.integer("tuning.rerank", 0, reranks ? max_rows : 0),
      .k = reader.integer("tuning.k", 1, max_rows),
      .recall = reader.array<double>("tuning.recall", 1).front(),
      .of_decoded_rows = !saved.keeps_rows};
  if (const double recall = saved.tuning.recall; std::isnan(recall) || recall < 0 || recall > 1)
    reader.refuse(fmt::format("its tuning.recall is {}; expected 0 to 1", recall));
  saved.measured_rows = reader.integer("tuning.rows", live::Snapshot::tuned, max_rows);
  saved.seed = std::bit_cast<std::uint64_t>(reader.integer("seed", INT64_MIN, INT64_MAX));
}

live::Learned read(const Context& context, const std::shared_ptr<const file::Reader>& reader,
                   const live::SavedIndex& saved, bool maps) {
  const Site host(context, Device::cpu());
  live::Learned learned;
  std::vector<float> centroids;
  if (saved.lists > 0) {
    const auto values = reader->array<float>("centroids", saved.lists * saved.dimension);
    centroids.assign(values.begin(), values.end());
    check_values(context, "centroids",
                 {centroids.data(), ElementType::float32, saved.lists, saved.dimension});
    learned.coding.lists = copied(
        host, {reader->array<std::int32_t>("lists", saved.rows).data(), Coding::list_type, saved.rows, 1});
    const std::span<const std::int32_t> lists = learned.coding.of_rows();
    const auto bad = std::ranges::find_if(lists, [&](auto list) { return list < 0 || list >= saved.lists; });
    if (bad != lists.end()) {
      reader->refuse(
          fmt::format("row {} is in list {}; expected 0 to {}", bad - lists.begin(), *bad, saved.lists - 1));
    }
  }
  std::optional<Codec> codec;
  if (saved.codec) {
    codec = codecs::read(*reader);
    if (codec->dimension() != saved.dimension) {
      reader->refuse(fmt::format("its codec has dimension {} but its rows have dimension {}",
                                 codec->dimension(), saved.dimension));
    }
    const Vectors codes(reader->array<std::uint8_t>("codes", saved.rows * codec->code_bytes()).data(),
                        ElementType::uint8, saved.rows, codec->code_bytes());
    learned.coding.codes = maps ? Held{codes, reader} : copied(host, codes);
  }
  learned.quantizer = std::make_shared<const Quantizer>(context, saved.metric, saved.dimension,
                                                        std::move(centroids), std::move(codec));
  return learned;
}

}  // namespace nearcode::lists

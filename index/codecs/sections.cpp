#include "index/codecs/sections.hpp"

#include "index/checks.hpp"
#include "index/codecs/parts.hpp"

namespace nearcode {
namespace {

constexpr std::string_view file_kind = "codec";

template <class Target>
void write_file(const Context& context, const Codec& codec, const Target& target) {
  checks::reporting_memory("the saving of a codec", [&] {
    file::Writer writer(context, file_kind, target);
    codecs::write(writer, codec);
    writer.finish();
  });
}

template <class... Source>
Codec read_file(const Context& context, const Source&... source) {
  return checks::reporting_memory("the loading of a codec",
                                  [&] { return codecs::read(file::Reader(context, file_kind, source...)); });
}

}  // namespace

void codecs::write(file::Writer& writer, const Codec& codec) {
  const CodecParts& parts = codec.parts();
  writer.set("codec.spec", to_string(parts.spec));
  writer.set("codec.dimension", parts.dimension);
  writer.set("codec.beam", parts.beam);
  writer.add("codec.parallel_weight", &parts.parallel_weight, 1);
  writer.add("codec.codebooks", parts.codebooks.data(), parts.codebooks.size());
  if (!parts.rotation.empty()) writer.add("codec.rotation", parts.rotation.data(), parts.rotation.size());
}

Codec codecs::read(const file::Reader& reader) {
  const auto floats = [&](std::string_view name, std::int64_t count) {
    const std::span<const float> values = reader.array<float>(name, count);
    return std::vector<float>(values.begin(), values.end());
  };
  return reader.naming_errors([&] {
    CodecParts parts{.spec = parse_codec(reader.text("codec.spec")),
                     .dimension = reader.integer("codec.dimension", 1, max_dimension),
                     .beam = static_cast<int>(reader.integer("codec.beam", 1, max_beam)),
                     .parallel_weight = floats("codec.parallel_weight", 1).front()};
    parts.codebooks = floats("codec.codebooks", codebooks_size(parts));
    if (parts.spec.kind == CodecKind::opq)
      parts.rotation = floats("codec.rotation", parts.dimension * parts.dimension);
    return Codec(std::move(parts));
  });
}

void Codec::save(const Context& context, const std::filesystem::path& path) const {
  write_file(context, *this, path);
}

Codec Codec::load(const Context& context, const std::filesystem::path& path) {
  return read_file(context, path);
}

std::string Codec::to_bytes(const Context& context) const {
  std::string bytes;
  write_file(context, *this, &bytes);
  return bytes;
}

Codec Codec::from_bytes(const Context& context, std::string_view bytes) {
  return read_file(context, bytes, "the codec's bytes");
}

}  // namespace nearcode

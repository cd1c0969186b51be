#include "tests/fuzz/saved_forms.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <concepts>
#include <cstring>
#include <limits>

#include "index/file/writer.hpp"
#include "kernels/portable.hpp"

namespace nearcode::fuzz {
namespace {

using file::Entry;
using file::Header;

constexpr std::string_view between_sections = "<section>";
constexpr std::size_t largest_section = 32U << 10U;

template <class T>
T field_at(std::string_view bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, &bytes[offset], sizeof(T));
  return value;
}

/// Takes what is before `mark` off the front of `text`, and the mark too.
std::string_view take_until(std::string_view& text, std::string_view mark) {
  const std::string_view front = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(text.size(), front.size() + mark.size()));
  return front;
}

template <class Choices>
auto one_of(const Choices& choices, std::minstd_rand& random) {
  return choices.at(random() % choices.size());
}

/// It wraps around.
template <class Integer>
Integer mutated(Integer value, std::minstd_rand& random) {
  using Limits = std::numeric_limits<Integer>;
  const auto bits = static_cast<std::uint64_t>(value);
  const std::array<std::uint64_t, 10> choices = {bits + 1,
                                                 bits - 1,
                                                 2 * bits,
                                                 bits + 64,
                                                 0,
                                                 ~0ULL,
                                                 random() % 40,
                                                 1ULL << random() % 64,
                                                 Limits::max(),
                                                 static_cast<std::uint64_t>(Limits::min())};
  return static_cast<Integer>(one_of(choices, random));
}

template <std::floating_point Float>
Float mutated(Float value, std::minstd_rand& random) {
  using Limits = std::numeric_limits<Float>;
  return one_of(std::array<Float, 10>{-value, 0, 1, value * 1e9F, value / 1e9F, FLT_MAX, -FLT_MAX,
                                      Limits::denorm_min(), Limits::infinity(), Limits::quiet_NaN()},
                random);
}

template <class T>
void mutate_as(std::span<char> bytes, std::minstd_rand& random) {
  if (bytes.size() < sizeof(T)) return;
  const std::size_t offset = random() % (bytes.size() / sizeof(T)) * sizeof(T);
  const T value = mutated(field_at<T>({bytes.data(), bytes.size()}, offset), random);
  std::memcpy(&bytes[offset], &value, sizeof(T));
}

std::string other_value(std::string_view key, std::string_view value, std::minstd_rand& random) {
  if (key == "metric") return to_string(static_cast<Metric>(random() % 6));
  if (key == "type") return to_string(static_cast<ElementType>(random() % 6));
  if (key == "codec.spec") {
    return fmt::format("{}{}x{}", one_of(std::array{"pq", "opq", "rq"}, random), random() % 9, random() % 12);
  }
  std::int64_t number = 0;
  std::from_chars(value.begin(), value.end(), number);
  return std::to_string(mutated(number, random));
}

void mutate_property(std::string& properties, std::minstd_rand& random) {
  const auto chosen = random() % (std::ranges::count(properties, '\n') + 1);
  std::string changed;
  std::string_view lines = properties;
  for (std::size_t number = 0; !lines.empty(); ++number) {
    std::string_view value = take_until(lines, "\n");
    const std::string_view key = take_until(value, "=");
    if (number == chosen && random() % 8 == 0) continue;
    changed +=
        fmt::format("{}={}\n", key, number == chosen ? other_value(key, value, random) : std::string(value));
  }
  properties = changed;
}

}  // namespace

void mutate_value(std::span<char> bytes, std::minstd_rand& random) {
  one_of(std::array{mutate_as<std::int32_t>, mutate_as<std::int64_t>, mutate_as<float>, mutate_as<double>},
         random)(bytes, random);
}

std::string resealed(std::string_view bytes) {
  std::string sealed(bytes);
  if (bytes.size() < sizeof(Header)) return sealed;
  auto header = field_at<Header>(bytes, 0);
  if (header.sections < bytes.size() / sizeof(Entry)) {
    const std::size_t table = bytes.size() - header.sections * sizeof(Entry);
    for (std::size_t place = table; place < bytes.size(); place += sizeof(Entry)) {
      auto entry = field_at<Entry>(bytes, place);
      if (entry.offset > bytes.size() || entry.bytes > file::block_bytes) continue;
      const std::uint64_t of_block =
          file::checksum(bytes.substr(entry.offset, round_up(entry.bytes, file::alignment)));
      entry.checksum = file::checksum(std::span(&of_block, entry.bytes > 0 ? 1 : 0));
      std::memcpy(&sealed[place], &entry, sizeof(Entry));
    }
    header.table_checksum = file::checksum(std::string_view(sealed).substr(table));
  }
  header.checksum = file::checksum(header);
  std::memcpy(sealed.data(), &header, sizeof(Header));
  return sealed;
}

Parts::Parts(std::string_view text) {
  while (!text.empty()) {
    std::string_view section = take_until(text, between_sections);
    const std::string name(take_until(section, ":").substr(0, sizeof(Entry::name)));
    sections_[name] = section;
  }
}

Parts Parts::of(std::string_view file) {
  Parts parts("");
  for (std::size_t left = field_at<Header>(file, 0).sections; left > 0; --left) {
    const auto entry = field_at<Entry>(file, file.size() - left * sizeof(Entry));
    parts.sections_.emplace(file::text_of(entry.name), file.substr(entry.offset, entry.bytes));
  }
  return parts;
}

std::string Parts::to_text() const {
  std::string text;
  for (const auto& [name, content] : sections_)
    text += fmt::format("{}:{}{}", name, content, between_sections);
  return text;
}

void Parts::mutate(std::minstd_rand& random) {
  if (sections_.empty()) return;
  const auto section = std::next(sections_.begin(), static_cast<int>(random() % sections_.size()));
  switch (random() % 8) {
    case 0: sections_.erase(section); break;
    case 1:
    case 2:
    case 3: mutate_property(sections_[std::string(file::properties_section)], random); break;
    default: mutate_value(section->second, random);
  }
}

std::string Parts::to_file(const Context& context, std::string_view kind) const {
  std::string bytes;
  file::Writer writer(context, kind, &bytes);
  for (const auto& [name, content] : sections_) {
    if (name != file::properties_section) {
      writer.add(name, content.data(), content.size());
      continue;
    }
    for (std::string_view lines = content; !lines.empty();) {
      std::string_view line = take_until(lines, "\n");
      const std::string_view key = take_until(line, "=");
      writer.set(key, line);
    }
  }
  writer.finish();
  return bytes;
}

bool Parts::fit(const std::string& message) {
  const std::size_t start = message.find("its section \"");
  std::string_view rest = std::string_view(message).substr(std::min(start, message.size()));
  take_until(rest, "\"");
  const auto found = sections_.find(std::string(take_until(rest, "\"")));
  take_until(rest, "expected ");
  if (found == sections_.end() || rest.empty()) return false;
  const std::size_t count = std::stoull(std::string(take_until(rest, " values of ")));
  const std::size_t each = std::stoull(std::string(rest));
  std::string& bytes = found->second;
  if (count > largest_section / each || bytes.empty()) return false;
  while (bytes.size() < count * each) bytes += bytes;
  bytes.resize(count * each);
  return true;
}

}  // namespace nearcode::fuzz

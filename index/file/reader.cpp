#include "index/file/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "datasets/file.hpp"
#include "engine/resources.hpp"

namespace nearcode::file {

std::optional<std::string> kind_of(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  Header header = {};
  datasets::InputFile(path).text(0, sizeof(Header)).copy(reinterpret_cast<char*>(&header), sizeof(Header));
  // Text may start with the same word, but has no zero byte where the version's highest is.
  if (text_of(header.magic) != magic || header.version >> 24U != 0) return std::nullopt;
  return std::string(text_of(header.kind));
}

Reader::Reader(const Context& context, std::string_view kind, const std::filesystem::path& path)
    : name_(path.native()) {
  const datasets::InputFile file(path);
  if (file.size() > 0) owner_ = file.map();
  bytes_ = {static_cast<const char*>(owner_.get()), file.size()};
  open(context, kind);
}

Reader::Reader(const Context& context, std::string_view kind, std::string_view bytes, std::string name)
    : name_(std::move(name)), bytes_(bytes) {
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % alignof(double) != 0) {
    const auto aligned = std::make_shared<const std::string>(bytes);
    bytes_ = *aligned;
    owner_ = aligned;
  }
  open(context, kind);
}

void Reader::refuse(std::string_view reason) const { datasets::refuse(name_, reason); }

void Reader::open(const Context& context, std::string_view kind) {
  const std::vector<Entry> table = read_table(read_header(kind));
  check_sections(context, table);
  for (const Entry& entry : table) {
    if (!sections_.emplace(text_of(entry.name), bytes_.substr(entry.offset, entry.bytes)).second)
      refuse(fmt::format("it has two sections named {:?}", text_of(entry.name)));
  }
  read_properties();
}

Header Reader::read_header(std::string_view kind) const {
  if (bytes_.empty()) refuse("it is empty");
  if (!magic.starts_with(bytes_.substr(0, magic.size())))
    refuse(fmt::format("it is not a saved nearcode {}: it does not start with {}", kind, magic));
  if (bytes_.size() < sizeof(Header))
    refuse(fmt::format("it ends inside its header, after {} bytes", bytes_.size()));
  Header header = {};
  std::memcpy(&header, bytes_.data(), sizeof(Header));
  if (header.checksum != checksum(header)) refuse("it is damaged: its header fails its checksum");
  if (header.version != version) {
    refuse(fmt::format("it has format version {}, from a newer nearcode; nearcode {} reads version {}",
                       header.version, nearcode::version(), version));
  }
  if (header.file_bytes != bytes_.size()) {
    refuse(fmt::format("it is {}: it has {} bytes; expected {}",
                       bytes_.size() < header.file_bytes ? "cut short" : "too long", bytes_.size(),
                       header.file_bytes));
  }
  if (text_of(header.kind) != kind)
    refuse(fmt::format("it holds a saved {:?}; expected {:?}", text_of(header.kind), kind));
  return header;
}

std::vector<Entry> Reader::read_table(const Header& header) const {
  const std::size_t table_bytes = header.sections * sizeof(Entry);
  if (table_bytes > bytes_.size() - sizeof(Header)) refuse("it is too short for its table of sections");
  const std::size_t table_offset = bytes_.size() - table_bytes;
  if (checksum(bytes_.substr(table_offset)) != header.table_checksum)
    refuse("it is damaged: its table of sections fails its checksum");
  std::vector<Entry> table(header.sections);
  bytes_.copy(reinterpret_cast<char*>(table.data()), table_bytes, table_offset);

  // Sections that leave no gap leave no byte unchecked.
  std::size_t next = sizeof(Header);
  for (const Entry& entry : table) {
    if (entry.offset != next || next > table_offset || entry.bytes > table_offset - next)
      refuse(fmt::format("its section {:?} is out of place", text_of(entry.name)));
    next += round_up(entry.bytes, alignment);
  }
  if (next != table_offset) refuse("its sections do not end where its table starts");
  return table;
}

void Reader::check_sections(const Context& context, std::span<const Entry> table) const {
  for (const Entry& entry : table) {
    const std::string_view padded = bytes_.substr(entry.offset, round_up(entry.bytes, alignment));
    std::vector<std::uint64_t> of_blocks(divide_up(padded.size(), block_bytes));
    context.resources().threads.for_each(std::ssize(of_blocks), [&](std::int64_t block, int) {
      context.throw_if_cancelled();
      of_blocks[block] = checksum(padded.substr(block * block_bytes, block_bytes));
    });
    if (checksum(of_blocks) != entry.checksum)
      refuse(fmt::format("it is damaged: its section {:?} fails its checksum", text_of(entry.name)));
  }
}

void Reader::read_properties() {
  if (!has_section(properties_section)) refuse("it has no properties");
  for (std::string_view rest = sections_.find(properties_section)->second; !rest.empty();) {
    const std::size_t end = rest.find('\n');
    const std::size_t equals = rest.find('=');
    if (end == std::string_view::npos || equals > end) refuse("its properties are not lines of key=value");
    // They are repeated in messages.
    if (!std::ranges::all_of(rest.substr(0, end), [](char letter) { return letter >= ' ' && letter <= '~'; }))
      refuse("its properties are not printable ASCII");
    properties_[rest.substr(0, equals)] = rest.substr(equals + 1, end - equals - 1);
    rest.remove_prefix(end + 1);
  }
}

const char* Reader::section(std::string_view name, std::size_t count, std::size_t each) const {
  const auto found = sections_.find(name);
  if (found == sections_.end()) refuse(fmt::format("it has no section {:?}", name));
  const std::string_view bytes = found->second;
  if (bytes.size() % each != 0 || bytes.size() / each != count) {
    refuse(fmt::format("its section {:?} has {} bytes; expected {} values of {}", name, bytes.size(), count,
                       each));
  }
  return bytes.data();
}

std::string_view Reader::text(std::string_view key) const {
  const auto found = properties_.find(key);
  if (found == properties_.end()) refuse(fmt::format("it has no property {:?}", key));
  return found->second;
}

std::int64_t Reader::integer(std::string_view key, std::int64_t least, std::int64_t most) const {
  const std::string_view digits = text(key);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || end != digits.end() || value < least || value > most)
    refuse(fmt::format("its property {:?} is {:?}; expected {} to {}", key, digits, least, most));
  return value;
}

}  // namespace nearcode::file

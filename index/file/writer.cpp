#include "index/file/writer.hpp"

#include <fmt/format.h>

#include <utility>

#include "kernels/portable.hpp"

namespace nearcode::file {
namespace {

template <std::size_t size>
void fill(std::array<char, size>& field, std::string_view text) {
  if (text.size() > size) throw Error(fmt::format("the name {} is longer than {} characters", text, size));
  text.copy(field.data(), size);
}

}  // namespace

Writer::Writer(Context context, std::string_view kind, const std::filesystem::path& path)
    : context_(std::move(context)), file_(path) {
  start(kind);
}

Writer::Writer(Context context, std::string_view kind, std::string* bytes)
    : context_(std::move(context)), bytes_(bytes) {
  bytes_->clear();
  start(kind);
}

void Writer::start(std::string_view kind) {
  put(std::string(sizeof(Header), '\0'));  // so that an unfinished file is never taken for a whole one
  fill(header_.magic, magic);
  fill(header_.kind, kind);
  header_.version = version;
}

void Writer::put(std::string_view bytes) {
  file_ ? file_->append(bytes) : void(bytes_->append(bytes));
  header_.file_bytes += bytes.size();
}

void Writer::set(std::string_view key, std::string_view value) {
  properties_ += fmt::format("{}={}\n", key, value);
}

void Writer::begin(std::string_view name) {
  end_section();
  Entry& entry = table_.emplace_back();
  fill(entry.name, name);
  entry.offset = header_.file_bytes;
}

void Writer::append_bytes(std::string_view bytes) {
  while (!bytes.empty()) {
    context_.throw_if_cancelled();
    const std::string_view part = bytes.substr(0, block_bytes - open_block_.size());
    bytes.remove_prefix(part.size());
    put(part);
    if (part.size() == block_bytes) {
      block_checksums_.push_back(checksum(part));
    } else if (open_block_.append(part).size() == block_bytes) {
      block_checksums_.push_back(checksum(open_block_));
      open_block_.clear();
    }
  }
}

void Writer::end_section() {
  if (table_.empty()) return;
  Entry& entry = table_.back();
  entry.bytes = header_.file_bytes - entry.offset;
  append_bytes(std::string(round_up(entry.bytes, alignment) - entry.bytes, '\0'));
  if (!open_block_.empty()) block_checksums_.push_back(checksum(open_block_));
  entry.checksum = checksum(block_checksums_);
  open_block_.clear();
  block_checksums_.clear();
}

void Writer::finish() {
  add(properties_section, properties_.data(), properties_.size());
  end_section();
  const std::string_view table = bytes_of(table_.data(), table_.size());
  put(table);
  header_.sections = table_.size();
  header_.table_checksum = checksum(table);
  header_.checksum = checksum(header_);
  if (!file_) return void(bytes_->replace(0, sizeof(Header), bytes_of(&header_, 1)));
  file_->close(bytes_of(&header_, 1));
  context_.throw_if_cancelled();
  file_->publish();
}

}  // namespace nearcode::file

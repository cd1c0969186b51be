#include "datasets/file.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "datasets/input_stream.hpp"
#include "nearcode/datasets.hpp"

namespace nearcode::datasets {

static_assert(std::endian::native == std::endian::little, "fields and values are copied as they lie");

void fail_to(std::string_view action, std::string_view name) {
  const int code = errno;
  throw FileError(fmt::format("cannot {} {}: {}", action, name, std::generic_category().message(code)), code);
}

void refuse(const std::filesystem::path& path, std::string_view reason) {
  throw InvalidInput(fmt::format("{}: {}", path.native(), reason));
}

namespace {

void require_regular(const std::filesystem::path& path, const struct stat& status) {
  if (S_ISREG(status.st_mode)) return;
  refuse(path, fmt::format("it is {}; expected a regular file",
                           S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device"));
}

}  // namespace

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat status = {};
  if (::stat(path_.c_str(), &status) != 0) fail_to("open", path_.native());
  require_regular(path_, status);  // before opening, which would wait for a pipe's other end
  stream_.reset(std::fopen(path_.c_str(), "rbe"));
  if (!stream_ || ::fstat(::fileno(stream_.get()), &status) != 0) fail_to("open", path_.native());
  size_ = status.st_size;
}

InputFile::InputFile(std::unique_ptr<InputStream> source, std::size_t head_bytes)
    : path_(source->name()), source_(std::move(source)), head_bytes_(head_bytes), head_(head_bytes, '\0') {
  head_.resize(source_->read(head_.size(), head_.data()));
  source_position_ = size_ = head_.size();
  has_size_ = size_ < head_bytes;
}

std::size_t InputFile::read_on(std::uint64_t offset, std::size_t bytes, void* to) {
  const std::size_t known = std::min<std::uint64_t>(bytes, size_ - std::min(offset, size_));
  read(offset, known, to);
  if (has_size_ || known == bytes) return known;
  for (std::string skipped; source_position_ < offset; source_position_ += skipped.size()) {
    skipped.resize(std::min<std::uint64_t>(offset - source_position_, head_bytes_));
    if (source_->read(skipped.size(), skipped.data()) < skipped.size()) return 0;
  }
  const std::size_t count = source_->read(bytes - known, static_cast<char*>(to) + known);
  source_position_ += count;
  return known + count;
}

void InputFile::read(std::uint64_t offset, std::size_t bytes, void* to) const {
  if (source_) {
    if (bytes > 0) head_.copy(static_cast<char*>(to), bytes, offset);
    return;
  }
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::pread(::fileno(stream_.get()), static_cast<char*>(to) + done, bytes - done,
                                  static_cast<off_t>(offset + done));
    if (count == 0) refuse(path_, "it became shorter while it was being read");
    if (count < 0 && errno != EINTR) fail_to("read", path_.native());
    done += std::max<ssize_t>(count, 0);
  }
}

std::string InputFile::text(std::uint64_t offset, std::size_t bytes) const {
  std::string text(std::min<std::uint64_t>(bytes, size_ - std::min(offset, size_)), '\0');
  read(offset, text.size(), text.data());
  return text;
}

void InputFile::require_header(std::uint64_t bytes) const {
  if (size_ == 0) refuse(path_, "it is empty");
  if (size_ < bytes) refuse(path_, fmt::format("it ends inside its header, after {} bytes", size_));
}

std::shared_ptr<const std::byte> InputFile::map() const {
  void* start = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, ::fileno(stream_.get()), 0);
  if (start == MAP_FAILED) fail_to("map", path_.native());
  return {static_cast<const std::byte*>(start),
          [start, size = size_](const void*) { ::munmap(start, size); }};
}

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)), target_(path_) {
  struct stat older = {};
  const bool replaces = ::stat(path_.c_str(), &older) == 0;
  if (replaces) {
    require_regular(path_, older);
    if (::access(path_.c_str(), W_OK) != 0) fail_to("write", path_.native());
    target_ = std::filesystem::canonical(path_);
  } else if (errno != ENOENT) {
    fail_to("write", path_.native());
  }
  std::random_device random;
  draft_ = target_.parent_path() / fmt::format(".nearcode-{:08x}{:08x}.partial", random(), random());
  stream_.reset(std::fopen(draft_.c_str(), "wbxe"));
  if (!stream_) fail_to("write", path_.native());
  // A private file stays private. A file system without permissions refuses, and then has none to keep.
  if (replaces) ::fchmod(::fileno(stream_.get()), older.st_mode & ACCESSPERMS);
}

OutputFile::~OutputFile() {
  stream_.reset();
  if (!draft_.empty()) ::unlink(draft_.c_str());
}

void OutputFile::append(std::string_view bytes) {
  if (bytes.empty()) return;
  is_empty_ = false;
  if (std::fwrite(bytes.data(), bytes.size(), 1, stream_.get()) != 1) fail_to("write", path_.native());
}

void OutputFile::append_file(const std::filesystem::path& other) {
  constexpr std::size_t step = 1U << 20U;
  const InputFile file(other);
  for (std::uint64_t offset = 0; offset < file.size(); offset += step) append(file.text(offset, step));
}

const std::filesystem::path& OutputFile::draft() {
  if (std::fflush(stream_.get()) != 0) fail_to("write", path_.native());
  return draft_;
}

void OutputFile::close(std::string_view header) {
  if (std::fseek(stream_.get(), 0, SEEK_SET) != 0) fail_to("write", path_.native());
  append(header);
  if (std::fflush(stream_.get()) != 0 || ::fsync(::fileno(stream_.get())) != 0) {
    fail_to("write", path_.native());
  }
  stream_.reset();
}

void OutputFile::publish() {
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) fail_to("write", path_.native());
  draft_.clear();
}

}  // namespace nearcode::datasets

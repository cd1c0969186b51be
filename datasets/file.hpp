// Files as bytes. The system's failures become FileError.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "nearcode/error.hpp"

namespace nearcode::datasets {

/// Throws FileError with the reason in `errno`. `action` is a verb, such as "read".
[[noreturn]] NEARCODE_API void fail_to(std::string_view action, std::string_view name);

/// Throws InvalidInput that starts with the file's name.
[[noreturn]] NEARCODE_API void refuse(const std::filesystem::path& path, std::string_view reason);

inline std::filesystem::path display_name(const std::filesystem::path& path) {
  return path == "-" ? "standard input" : path;
}

struct CloseStream {
  void operator()(std::FILE* stream) const { std::fclose(stream); }
};
using Stream = std::unique_ptr<std::FILE, CloseStream>;

class InputStream;

/// A regular file, open for reading. Or a stream, whose head is kept so that it can be read like a file's.
class NEARCODE_API InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  /// The usual head has room for the header of any binary format. With a small one, short inputs take the
  /// paths of long ones.
  explicit InputFile(std::unique_ptr<InputStream> source, std::size_t head_bytes = 128U << 10U);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const InputStream* source() const { return source_.get(); }
  [[nodiscard]] std::size_t head_bytes() const { return head_bytes_; }

  /// Whether `size` is that of the whole, and not just of a stream's head.
  [[nodiscard]] bool has_size() const { return has_size_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// Reads within `size`.
  void read(std::uint64_t offset, std::size_t bytes, void* to) const;

  /// Returns how many bytes there were. Beyond its head, a stream's offsets must not go back.
  std::size_t read_on(std::uint64_t offset, std::size_t bytes, void* to);

  /// The bytes from `offset` on, or as many as there are.
  [[nodiscard]] std::string text(std::uint64_t offset, std::size_t bytes) const;

  /// A little-endian field of the header.
  template <class Integer>
  [[nodiscard]] Integer field(std::uint64_t offset) const {
    require_header(offset + sizeof(Integer));
    Integer value = 0;
    read(offset, sizeof(Integer), &value);
    return value;
  }

  void require_header(std::uint64_t bytes) const;

  /// The whole file, valid for as long as the pointer is held.
  [[nodiscard]] std::shared_ptr<const std::byte> map() const;

 private:
  std::filesystem::path path_;
  Stream stream_;
  std::uint64_t size_ = 0;
  bool has_size_ = true;
  std::shared_ptr<InputStream> source_;
  std::size_t head_bytes_ = 0;
  std::string head_;
  std::uint64_t source_position_ = 0;
};

/// A file that is written under a hidden name beside its own, and removed unless it is published.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  [[nodiscard]] bool is_empty() const { return is_empty_; }

  /// Its hidden name, under which all that was appended can now be read.
  const std::filesystem::path& draft();

  void append(std::string_view bytes);
  void append_file(const std::filesystem::path& other);

  /// Writes `header` over the first bytes and waits for the disk, so that a lack of room shows by now.
  void close(std::string_view header);

  /// Gives the closed file its name, in one step.
  void publish();

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;  // `path_` with its symbolic links followed
  std::filesystem::path draft_;   // empty once published
  Stream stream_;
  bool is_empty_ = true;
};

}  // namespace nearcode::datasets

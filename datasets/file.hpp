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
[[noreturn]] void refuse(const std::filesystem::path& path, std::string_view reason);

struct CloseStream {
  void operator()(std::FILE* stream) const { std::fclose(stream); }
};
using Stream = std::unique_ptr<std::FILE, CloseStream>;

/// A regular file, open for reading.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

  void read(std::uint64_t offset, std::size_t bytes, void* to) const;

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
};

/// A file that is written under a hidden name beside its own, and removed unless it is published.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  void append(std::string_view bytes);

  /// Writes `header` over the first bytes and waits for the disk, so that a lack of room shows by now.
  void close(std::string_view header);

  /// Gives the closed file its name, in one step.
  void publish();

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;  // `path_` with its symbolic links followed
  std::filesystem::path draft_;   // empty once published
  Stream stream_;
};

}  // namespace nearcode::datasets

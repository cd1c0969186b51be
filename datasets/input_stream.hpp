#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "datasets/file.hpp"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's

namespace nearcode::datasets {

/// A file or a pipe, read once from start to end, and unpacked on the way if it is gzip data.
class InputStream {
 public:
  /// `-` is standard input. `on_wait` is called now and then while a pipe has nothing to give.
  InputStream(const std::filesystem::path& path, std::function<void()> on_wait);
  InputStream(const InputStream&) = delete;
  InputStream& operator=(const InputStream&) = delete;
  ~InputStream();

  [[nodiscard]] const std::filesystem::path& name() const { return name_; }
  [[nodiscard]] bool is_gzip() const { return inflater_ != nullptr; }

  /// Returns how many bytes it read, which is fewer only at the end.
  std::size_t read(std::size_t bytes, char* to);

  /// How much of the file has been read, unless it is a pipe.
  [[nodiscard]] std::optional<double> fraction_read() const;

 private:
  std::size_t read_raw(std::size_t bytes, char* to);
  std::size_t unpack(std::size_t bytes, char* to);

  std::filesystem::path name_;
  std::function<void()> on_wait_;
  Stream stream_;
  std::uint64_t size_ = 0;  // of a regular file
  std::uint64_t position_ = 0;
  bool has_ended_ = false;
  std::string ahead_;  // raw bytes that have been read and not yet used
  std::unique_ptr<z_stream_s> inflater_;
  bool is_inside_member_ = false;
};

}  // namespace nearcode::datasets

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "datasets/file.hpp"
#include "index/file/layout.hpp"
#include "nearcode/context.hpp"

namespace nearcode::file {

/// Writes a nearcode file, a section at a time. Nothing is at `path` until `finish`, and an older file there
/// stays whole until then.
class Writer {
 public:
  Writer(Context context, std::string_view kind, const std::filesystem::path& path);

  /// Puts the file's bytes in `bytes` instead.
  Writer(Context context, std::string_view kind, std::string* bytes);

  /// Sets a property. A key has no `=`, and neither has a line break.
  void set(std::string_view key, std::string_view value);
  void set(std::string_view key, std::int64_t value) { set(key, std::to_string(value)); }

  /// Starts a section, which ends the one before. Its name has at most 40 characters.
  void begin(std::string_view name);

  /// Adds values in host memory to the section that was begun.
  template <class T>
  void append(const T* values, std::size_t count) {
    append_bytes(bytes_of(values, count));
  }

  /// A whole section.
  template <class T>
  void add(std::string_view name, const T* values, std::size_t count) {
    begin(name);
    append(values, count);
  }

  /// Waits for the disk, then gives the file its name.
  void finish();

 private:
  void start(std::string_view kind);
  void append_bytes(std::string_view bytes);
  void end_section();
  void put(std::string_view bytes);

  Context context_;
  std::optional<datasets::OutputFile> file_;
  std::string* bytes_ = nullptr;
  Header header_ = {};
  std::vector<Entry> table_;
  std::string properties_;
  std::string open_block_;
  std::vector<std::uint64_t> block_checksums_;  ///< of the open section
};

}  // namespace nearcode::file

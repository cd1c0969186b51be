// HDF5 files. The library's failures become InvalidInput or FileError, and it prints nothing. Any thread may
// call; calls take turns.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "datasets/format.hpp"

namespace nearcode::datasets::hdf5 {

/// The names of datasets, as a message shows them.
std::string listed(const std::vector<std::string>& names);

/// Owns one of HDF5's identifiers, of any kind.
class NEARCODE_API Handle {
 public:
  explicit Handle(std::int64_t id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle();

  [[nodiscard]] std::int64_t id() const { return id_; }
  std::int64_t release() { return std::exchange(id_, -1); }

 private:
  std::int64_t id_;
};

/// A matrix of numbers. A dataset with one axis is one row.
class NEARCODE_API Dataset {
 public:
  /// FILE:NAME, for messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] std::uint64_t columns() const { return columns_; }
  [[nodiscard]] Scalar scalar() const { return scalar_; }

  /// Where the values start, if they lie in the file as one little-endian matrix.
  [[nodiscard]] std::optional<std::uint64_t> offset() const { return offset_; }

  /// Reads `count` rows as dense values of type `as`. HDF5 rounds or clips what does not fit.
  void read(std::uint64_t first, std::uint64_t count, Scalar as, void* to) const;

  /// Adds dense rows of its own type to a dataset that `File::add` made.
  void append(const void* values, std::uint64_t count);

 private:
  friend class File;
  Dataset(std::string name, Handle handle) : name_(std::move(name)), handle_(std::move(handle)) {}

  std::string name_;
  Handle handle_;
  std::uint64_t rows_ = 0;
  std::uint64_t columns_ = 0;
  Scalar scalar_;
  std::optional<std::uint64_t> offset_;
};

class NEARCODE_API File {
 public:
  /// Opens it for reading. Its datasets may outlive it.
  explicit File(const std::filesystem::path& path);

  /// Opens `draft`, which is empty or an HDF5 file, for writing. Errors call it `path`.
  static File edit(const std::filesystem::path& draft, const std::filesystem::path& path);

  /// The names of all datasets, such as `train` or `group/vectors`, in alphabetical order.
  [[nodiscard]] std::vector<std::string> names() const;

  /// Refuses one that is missing, is not a matrix of numbers, or has rows that were never written.
  [[nodiscard]] Dataset dataset(const std::string& name) const;

  /// An attribute of the file that holds one string, if there is one.
  [[nodiscard]] std::optional<std::string> attribute(const std::string& name) const;

  /// Makes a dataset with no rows, in place of any of that name.
  Dataset add(const std::string& name, Scalar scalar, std::uint64_t columns);
  void set_attribute(const std::string& name, const std::string& value);
  void set_attribute(const std::string& name, std::int64_t value);

  /// Completes a file that was written. Its datasets must have been dropped.
  void close();

 private:
  File(std::filesystem::path path, Handle handle) : path_(std::move(path)), handle_(std::move(handle)) {}

  std::filesystem::path path_;
  Handle handle_;
};

}  // namespace nearcode::datasets::hdf5

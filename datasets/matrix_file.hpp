// A matrix that grows by rows, in any format that can be written.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "datasets/format.hpp"

namespace nearcode::datasets {

/// It appears under its name in `publish`. Until then, dropping it leaves nothing behind.
class MatrixFile {
 public:
  virtual ~MatrixFile() = default;

  /// Takes dense rows of its scalar, and a label for each if it has labels.
  virtual void append(const void* values, std::int64_t rows, std::span<const std::string> labels) = 0;

  /// Waits for the disk, so that a lack of room shows by now.
  virtual void close() = 0;
  virtual void publish() = 0;
};

struct MatrixShape {
  Scalar scalar;
  std::int64_t columns = 0;
  bool has_labels = false;
};

bool can_write(const Format& format, Scalar scalar, bool has_labels);

/// The format of `location.file` must be one that it `can_write`. The other datasets of an HDF5 file stay.
std::unique_ptr<MatrixFile> create_matrix(const Location& location, const MatrixShape& shape);

/// `path` in two parts, with `dataset` where an HDF5 file is named alone.
Location locate_output(const std::filesystem::path& path, const std::string& dataset);

/// Sees through links and other spellings, also of a file that does not exist yet.
bool is_same_file(const std::filesystem::path& left, const std::filesystem::path& right);

NEARCODE_API void require_not_an_input(const std::filesystem::path& output,
                                       const std::vector<std::filesystem::path>& inputs);

}  // namespace nearcode::datasets

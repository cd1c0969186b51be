// Files of vectors and of results (docs/formats.md). A file's format comes from its name, in any letter case.
// `-` is standard input, and FILE.hdf5:NAME a dataset. A file that is not what its name says is InvalidInput.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nearcode/streaming.hpp"

namespace nearcode::datasets {

/// The system could not open, read or write a file. The message has its name and the reason.
struct NEARCODE_API FileError : Error {
  using Error::Error;
};

struct ReadProgress {
  std::int64_t rows = 0;                ///< delivered so far; 0 also while it waits for a pipe
  std::optional<double> fraction = {};  ///< of the whole, if that is known
};

struct ReadOptions {
  /// The values of a plain `.bin` file. Every other binary format says what it holds.
  std::optional<ElementType> bin_type = {};
  /// Read no more than this many rows. The file may be cut off after them.
  std::optional<std::int64_t> row_limit = {};
  std::int64_t first_row = 0;
  /// An extension, such as `fvecs`, to go by in place of the name's.
  std::string format = {};
  /// The dataset to read of an HDF5 file that has several, when the path names none.
  std::string dataset = "train";
  /// Called often by the thread that reads. What it throws ends the reading.
  std::function<void(const ReadProgress&)> on_progress = {};
};

struct Description {
  std::string format;       ///< in words
  std::string stored_type;  ///< of the values in the file, such as `int32`
  bool has_labels = false;
};

/// A file read from start to end, in memory that does not depend on its size.
/// Integers that are not among the element types arrive as the smallest float that holds them all.
class NEARCODE_API VectorReader : public Source {
 public:
  /// How many rows it delivers in all, if the file says so beforehand.
  [[nodiscard]] virtual std::optional<std::int64_t> rows() const = 0;
  /// What errors call it.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual Description description() const = 0;
  /// The label of each row of the last `read`, if the file has labels.
  virtual std::vector<std::string> take_labels() { return {}; }
};

NEARCODE_API std::unique_ptr<VectorReader> open_vectors(const std::filesystem::path& path,
                                                        const ReadOptions& options = {});

/// A whole file in host memory. The column stride is 1, so an index can borrow it.
struct LoadedVectors {
  Vectors vectors;
  std::shared_ptr<const void> memory;    ///< keeps `vectors` valid
  std::vector<std::string> labels = {};  ///< one a row, or none
  Description description = {};
};

/// Maps the file if its values need no conversion. It must then not be rewritten in place while in use.
NEARCODE_API LoadedVectors load_vectors(const std::filesystem::path& path, const ReadOptions& options = {});

/// A sink whose output is complete once `finish` has returned.
class NEARCODE_API ResultWriter : public Sink {
 public:
  virtual void finish() = 0;
};

struct ResultFiles {
  std::optional<std::filesystem::path> ids = {};
  std::optional<std::filesystem::path> distances = {};
  /// Files that must not be replaced, under any of their names.
  std::vector<std::filesystem::path> inputs = {};
};

/// Writes a matrix with a row per query to each of `files`. They appear under their names in `finish`; a
/// writer that is dropped before then leaves nothing behind, and older files as they were.
NEARCODE_API std::unique_ptr<ResultWriter> write_files(const ResultFiles& files, std::int64_t k,
                                                       ElementType distance_type = ElementType::float32);

/// Writes a tab-separated line for each result under the header `query rank id <metric>`. A distance has
/// the fewest digits that read back as the same value. `name` stands for the stream in errors.
NEARCODE_API std::unique_ptr<ResultWriter> write_table(std::FILE* stream, std::string name, Metric metric,
                                                       ElementType distance_type = ElementType::float32);

}  // namespace nearcode::datasets

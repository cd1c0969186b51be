// The results of a search, as matrices in files or as a table of text.
#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <limits>
#include <utility>

#include "datasets/file.hpp"
#include "datasets/format.hpp"
#include "datasets/npy.hpp"
#include "nearcode/datasets.hpp"

namespace nearcode::datasets {
namespace {

/// Gathers small pieces into large writes.
class Buffer {
 public:
  explicit Buffer(std::function<void(std::string_view)> write) : write_(std::move(write)) {}

  template <class T>
  void put_bytes(T value) {
    std::memcpy(room(), &value, sizeof(T));
    used_ += sizeof(T);
  }

  /// A float gets the fewest digits that read back as the same value.
  template <class Number>
  void put_text(Number value, char separator) {
    char* end = fmt::format_to(room(), FMT_COMPILE("{}"), value);
    *end++ = separator;
    used_ = end - bytes_.data();
  }

  void flush() { write_({bytes_.data(), std::exchange(used_, 0)}); }

 private:
  static constexpr std::size_t longest_piece = 32;

  char* room() {
    if (used_ + longest_piece > bytes_.size()) flush();
    return bytes_.data() + used_;
  }

  std::function<void(std::string_view)> write_;
  std::string bytes_ = std::string(256U << 10U, '\0');
  std::size_t used_ = 0;
};

/// How `format` stores values of type `given`, if it can. Ids may narrow to int32, and are then checked.
std::optional<Scalar> stored_as(const Format& format, Scalar given) {
  if (format.cropped_rows || format.is_gzip || format.family == Family::idx || format.family == Family::hdf5)
    return {};
  if (format.family == Family::npy || format.family == Family::text) return given;
  const Scalar narrowed = given == int64_scalar ? int32_scalar : given;
  return format.scalar.value_or(narrowed) == narrowed ? std::optional(narrowed) : std::nullopt;
}

Format format_for(const std::filesystem::path& path, Scalar given, std::string_view what) {
  const auto suits = [&](const Format& format) { return stored_as(format, given).has_value(); };
  const std::optional<Format> format = format_of(path);
  if (!format || !suits(*format)) {
    refuse(path,
           fmt::format("expected a name for the {} that ends in one of {}", what, extensions_where(suits)));
  }
  return *format;
}

/// A matrix that grows by rows. Its header is written again at the end, when they have been counted.
class MatrixFile {
 public:
  /// `what` names the values in errors.
  MatrixFile(const std::filesystem::path& path, Scalar given, std::int64_t columns, std::string_view what)
      : format_(format_for(path, given, what)),
        stored_(stored_as(format_, given).value()),
        columns_(columns),
        file_(path) {
    file_.append(header());
  }

  template <class T>
  void append(const T* values, std::int64_t rows) {
    if (format_.family == Family::bin && rows_ + rows > std::numeric_limits<std::uint32_t>::max()) {
      refuse(file_.path(), fmt::format("its format cannot count {} rows; use .npy", rows_ + rows));
    }
    for (std::int64_t row = 0; row < rows; ++row, ++rows_) {
      if (format_.family == Family::vecs) buffer_.put_bytes(static_cast<std::int32_t>(columns_));
      for (std::int64_t column = 1; column <= columns_; ++column) put(*values++, column == columns_);
    }
  }

  void close() {
    buffer_.flush();
    file_.close(header());
  }

  void publish() { file_.publish(); }

 private:
  template <class T>
  void put(T value, bool ends_row) {
    if (format_.family == Family::text) return buffer_.put_text(value, ends_row ? '\n' : '\t');
    if constexpr (std::is_integral_v<T>) {
      if (stored_ == int32_scalar) {
        if (!std::in_range<std::int32_t>(value)) {
          refuse(file_.path(),
                 fmt::format("{} in row {} does not fit its int32 values; use .npy", value, rows_));
        }
        return buffer_.put_bytes(static_cast<std::int32_t>(value));
      }
    }
    buffer_.put_bytes(value);
  }

  [[nodiscard]] std::string header() const {
    if (format_.family == Family::npy) return npy_header(stored_, rows_, columns_);
    if (format_.family != Family::bin) return {};
    const std::uint32_t counts[] = {static_cast<std::uint32_t>(rows_), static_cast<std::uint32_t>(columns_)};
    return {reinterpret_cast<const char*>(counts), sizeof(counts)};
  }

  Format format_;
  Scalar stored_;
  std::int64_t columns_;
  std::int64_t rows_ = 0;
  OutputFile file_;
  Buffer buffer_{[this](std::string_view bytes) { file_.append(bytes); }};
};

/// Calls `function` with the distances as a pointer to their type.
template <class Function>
void with_distances(const Results& results, Function function) {
  if (results.distance_type == ElementType::float64) {
    function(static_cast<const double*>(results.distances));
  } else {
    function(static_cast<const float*>(results.distances));
  }
}

class FilesWriter final : public ResultWriter {
 public:
  FilesWriter(const ResultFiles& files, std::int64_t k, ElementType distance_type)
      : k_(k), distance_type_(distance_type) {
    if (files.ids) ids_.emplace(*files.ids, int64_scalar, k, "ids");
    if (files.distances) {
      distances_.emplace(*files.distances, scalar_of(distance_type), k,
                         to_string(distance_type) + " distances");
    }
  }

  [[nodiscard]] ElementType distance_type() const override { return distance_type_; }

  void write(std::int64_t /*first_query*/, const Results& results) override {
    if (results.k != k_ || results.distance_type != distance_type_) {
      throw InvalidInput(fmt::format("the results have k = {} and {} distances; the files expect {} and {}",
                                     results.k, to_string(results.distance_type), k_,
                                     to_string(distance_type_)));
    }
    if (ids_) ids_->append(results.ids, results.queries);
    if (distances_)
      with_distances(results, [&](auto* values) { distances_->append(values, results.queries); });
  }

  /// Neither file appears until both are on the disk.
  void finish() override {
    if (ids_) ids_->close();
    if (distances_) distances_->close();
    if (ids_) ids_->publish();
    if (distances_) distances_->publish();
    ids_.reset();
    distances_.reset();
  }

 private:
  std::int64_t k_;
  ElementType distance_type_;
  std::optional<MatrixFile> ids_;
  std::optional<MatrixFile> distances_;
};

class TableWriter final : public ResultWriter {
 public:
  TableWriter(std::FILE* stream, std::string name, Metric metric, ElementType distance_type)
      : stream_(stream),
        name_(std::move(name)),
        header_(fmt::format("query\trank\tid\t{}\n", to_string(metric))),
        distance_type_(distance_type) {}

  [[nodiscard]] ElementType distance_type() const override { return distance_type_; }

  void write(std::int64_t first_query, const Results& results) override {
    with_distances(results, [&](auto* distances) {
      const std::int64_t* ids = results.ids;
      for (std::int64_t query = first_query; query < first_query + results.queries; ++query) {
        for (std::int64_t rank = 0; rank < results.k; ++rank) {
          buffer_.put_text(query, '\t');
          buffer_.put_text(rank, '\t');
          buffer_.put_text(*ids++, '\t');
          buffer_.put_text(*distances++, '\n');
        }
      }
    });
    buffer_.flush();
  }

  void finish() override { buffer_.flush(); }

 private:
  /// The header waits for the first results, so that a search that is refused writes nothing.
  void send(std::string_view lines) {
    std::fputs(std::exchange(header_, {}).c_str(), stream_);
    std::fwrite(lines.data(), 1, lines.size(), stream_);
    if (std::fflush(stream_) != 0 || std::ferror(stream_) != 0) fail_to("write", name_);
  }

  std::FILE* stream_;
  std::string name_;
  std::string header_;
  ElementType distance_type_;
  Buffer buffer_{[this](std::string_view lines) { send(lines); }};
};

/// Sees through links and other spellings, also of a file that does not exist yet.
bool is_same_file(const std::filesystem::path& left, const std::filesystem::path& right) {
  std::error_code missing;
  const auto folder = [](const std::filesystem::path& path) { return path.parent_path() / "."; };
  return std::filesystem::equivalent(left, right, missing) ||
         (left.filename() == right.filename() &&
          std::filesystem::equivalent(folder(left), folder(right), missing));
}

}  // namespace

std::unique_ptr<ResultWriter> write_files(const ResultFiles& files, std::int64_t k,
                                          ElementType distance_type) {
  for (const auto& output : {files.ids, files.distances}) {
    for (const std::filesystem::path& input : files.inputs) {
      if (output && is_same_file(*output, locate(input).file)) {
        refuse(*output, fmt::format("writing it would replace the input {}", input.native()));
      }
    }
  }
  if (files.ids && files.distances && is_same_file(*files.ids, *files.distances)) {
    refuse(*files.ids, "it is named for both the ids and the distances; expected two files");
  }
  return std::make_unique<FilesWriter>(files, k, distance_type);
}

std::unique_ptr<ResultWriter> write_table(std::FILE* stream, std::string name, Metric metric,
                                          ElementType distance_type) {
  return std::make_unique<TableWriter>(stream, std::move(name), metric, distance_type);
}

}  // namespace nearcode::datasets

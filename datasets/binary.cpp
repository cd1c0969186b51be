// Binary files of vectors, streamed or whole.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "datasets/hdf5.hpp"
#include "datasets/input_stream.hpp"
#include "datasets/layout.hpp"
#include "datasets/readers.hpp"

namespace nearcode::datasets {
namespace {

/// Values that need rearranging pass through a buffer of about this size, which stays in the cache.
constexpr std::int64_t staging_bytes = 512 << 10;

/// A column-major file is transposed this many columns at a time, so that each read is long.
constexpr std::int64_t columns_a_tile = 16;

template <class T>
T load(const std::byte* from, bool is_big_endian = false) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  if (is_big_endian) std::reverse(reinterpret_cast<char*>(&value), reinterpret_cast<char*>(&value + 1));
  return value;
}

template <class Integer>
bool fits_float64(Integer value) {
  const auto rounded = static_cast<double>(value);
  // The largest value itself rounds up, to a number that cannot be converted back.
  return rounded < static_cast<double>(std::numeric_limits<Integer>::max()) &&
         static_cast<Integer>(rounded) == value;
}

/// A part of the file in the staging buffer. The steps are in bytes.
struct Tile {
  const std::byte* values;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_step;
  std::int64_t column_step;
};

/// It reads rather than maps, because mapped pages would count as resident memory.
class BinaryReader final : public Reader {
 public:
  /// The values come through `dataset` if there is one, and straight from the file otherwise.
  BinaryReader(InputFile file, const Layout& layout, std::string name, std::string format,
               const ReadOptions& options, std::optional<hdf5::Dataset> dataset = {})
      : file_(std::move(file)),
        dataset_(std::move(dataset)),
        layout_(layout),
        name_(std::move(name)),
        format_(std::move(format)),
        on_progress_(options.on_progress),
        first_row_(std::min(options.first_row, layout.end_row)) {
    if (layout_.stated_rows == 0) require_end();
  }

  [[nodiscard]] ElementType type() const override { return element_type_for(layout_.scalar); }
  [[nodiscard]] std::int64_t dimension() const override {
    return static_cast<std::int64_t>(layout_.dimension);
  }
  [[nodiscard]] std::optional<std::int64_t> rows() const override {
    if (!layout_.is_counted) return {};
    return layout_.end_row - first_row_;
  }
  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] Description description() const override {
    const bool is_gzip = file_.source() != nullptr && file_.source()->is_gzip();
    return {.format = fmt::format("{}{}{}{}", format_, layout_.is_big_endian ? ", big-endian" : "",
                                  layout_.is_column_major ? ", Fortran order" : "", is_gzip ? ", gzip" : ""),
            .stored_type = name_of(layout_.scalar)};
  }

  std::int64_t read(void* rows, std::int64_t capacity) override {
    const std::int64_t tile_row_bytes =
        layout_.is_column_major ? columns_a_tile * value_bytes() : row_bytes();
    const std::int64_t step = std::max<std::int64_t>(1, staging_bytes / tile_row_bytes);
    std::int64_t done = 0;
    while (done < capacity && next_row_ < layout_.end_row) {
      const std::int64_t wanted = std::min({step, capacity - done, layout_.end_row - next_row_});
      std::byte* to = static_cast<std::byte*>(rows) + done * dense_row_bytes();
      const std::int64_t count =
          layout_.is_column_major ? read_by_columns(wanted, to) : read_by_rows(wanted, to);
      next_row_ += count;
      done += count;
      if (count < wanted) layout_.end_row = next_row_;
      if (std::cmp_equal(next_row_, layout_.stated_rows)) require_end();
      report_progress();
    }
    return done;
  }

  [[nodiscard]] std::optional<LoadedVectors> map() const override {
    if (dataset_ || file_.source() != nullptr || rows() == 0) return {};
    if (!lies_as_delivered() || layout_.offset % value_bytes() != 0) return {};
    const std::shared_ptr<const std::byte> memory = file_.map();
    const std::byte* first_row = memory.get() + offset_of(first_row_);
    check_prefixes(first_row, *rows());
    Vectors vectors(first_row + layout_.row_prefix, type(), *rows(), dimension());
    vectors.row_stride = row_bytes() / value_bytes();
    return LoadedVectors{vectors, memory};
  }

 private:
  [[nodiscard]] std::int64_t value_bytes() const { return static_cast<std::int64_t>(layout_.scalar.bytes); }
  [[nodiscard]] std::int64_t row_bytes() const { return static_cast<std::int64_t>(layout_.row_bytes()); }
  [[nodiscard]] std::size_t dense_row_bytes() const { return layout_.dimension * size_of(type()); }

  /// Whether the values of a row can be used as they are.
  [[nodiscard]] bool lies_as_delivered() const {
    return scalar_of(type()) == layout_.scalar && !layout_.is_big_endian && !layout_.is_column_major;
  }

  /// A stream may be asked for a first row that no file could have.
  [[nodiscard]] std::uint64_t offset_of(std::int64_t row) const {
    return layout_.offset + std::min(row, INT64_MAX / row_bytes()) * layout_.row_bytes();
  }

  void report_progress() const {
    const std::int64_t done = next_row_ - first_row_;
    on_progress_({done, rows() ? static_cast<double>(done) / static_cast<double>(*rows())
                               : file_.source()->fraction_read()});
  }

  /// Reading to the end of gzip data also tests its checksum.
  void require_end() {
    char extra = 0;
    if (!file_.has_size() && file_.read_on(offset_of(next_row_), 1, &extra) > 0) {
      refuse(name_, fmt::format("its header states {} rows, but more bytes follow them", next_row_));
    }
  }

  /// Takes up to `count` rows as they are stored. Only a stream that does not count its rows has fewer.
  std::int64_t fetch(std::int64_t count, std::byte* to) {
    if (dataset_) {
      dataset_->read(next_row_, count, layout_.scalar, to);
      return count;
    }
    const auto bytes =
        static_cast<std::int64_t>(file_.read_on(offset_of(next_row_), count * row_bytes(), to));
    const std::int64_t whole = bytes / row_bytes();
    if (whole < count && (rows() || bytes % row_bytes() != 0)) refuse_cut(file_, layout_, next_row_ + whole);
    return whole;
  }

  std::int64_t read_by_rows(std::int64_t wanted, std::byte* to) {
    if (lies_as_delivered() && layout_.row_prefix == 0) return fetch(wanted, to);
    staging_.resize(wanted * row_bytes());
    const std::int64_t count = fetch(wanted, staging_.data());
    check_prefixes(staging_.data(), count);
    const std::byte* values = staging_.data() + layout_.row_prefix;
    if (lies_as_delivered()) {
      const std::size_t bytes = dense_row_bytes();
      for (std::int64_t row = 0; row < count; ++row) {
        std::memcpy(to + row * bytes, values + row * row_bytes(), bytes);
      }
    } else {
      convert({values, count, dimension(), row_bytes(), value_bytes()}, to);
    }
    return count;
  }

  std::int64_t read_by_columns(std::int64_t count, std::byte* to) {
    const std::int64_t column_bytes = count * value_bytes();
    staging_.resize(columns_a_tile * column_bytes);
    for (std::int64_t first = 0; first < dimension(); first += columns_a_tile) {
      const std::int64_t columns = std::min(columns_a_tile, dimension() - first);
      for (std::int64_t column = 0; column < columns; ++column) {
        file_.read(layout_.offset + ((first + column) * layout_.stated_rows + next_row_) * value_bytes(),
                   column_bytes, staging_.data() + column * column_bytes);
      }
      convert({staging_.data(), count, columns, value_bytes(), column_bytes}, to + first * size_of(type()));
    }
    return count;
  }

  void check_prefixes(const std::byte* first_row, std::int64_t count) const {
    if (layout_.row_prefix == 0) return;
    for (std::int64_t row = 0; row < count; ++row) {
      const auto stated = load<std::int32_t>(first_row + row * row_bytes());
      if (stated != dimension()) {
        refuse(name_, fmt::format("row {} has dimension {}; expected {}, as in row 0", next_row_ + row,
                                  stated, dimension()));
      }
    }
  }

  /// Values that keep their type move as unsigned integers of their size.
  void convert(const Tile& tile, void* to) const {
    const bool keeps_type = scalar_of(type()) == layout_.scalar;
    const bool is_signed = layout_.scalar.kind == Scalar::Kind::signed_integer;
    const auto as = [&]<class Unsigned, class Float>(Unsigned, Float) {
      if (keeps_type) return convert_values<Unsigned>(tile, static_cast<Unsigned*>(to));
      if (is_signed) return convert_values<std::make_signed_t<Unsigned>>(tile, static_cast<Float*>(to));
      convert_values<Unsigned>(tile, static_cast<Float*>(to));
    };
    switch (value_bytes()) {
      case 1: return convert_values<std::uint8_t>(tile, static_cast<std::uint8_t*>(to));
      case 2: return as(std::uint16_t{}, float{});
      case 4: return as(std::uint32_t{}, double{});
      default: return as(std::uint64_t{}, double{});
    }
  }

  template <class Stored, class Delivered>
  void convert_values(Tile tile, Delivered* to) const {
    const bool is_big_endian = layout_.is_big_endian;
    for (std::int64_t row = 0; row < tile.rows; ++row, to += dimension(), tile.values += tile.row_step) {
      for (std::int64_t column = 0; column < tile.columns; ++column) {
        const auto value = load<Stored>(tile.values + column * tile.column_step, is_big_endian);
        if constexpr (sizeof(Stored) == 8 && std::is_same_v<Delivered, double>) {
          if (!fits_float64(value)) {
            refuse(name_, fmt::format("row {} holds {}, which float64 cannot represent exactly",
                                      next_row_ + row, value));
          }
        }
        const auto delivered = static_cast<Delivered>(value);
        std::memcpy(to + column, &delivered, sizeof(Delivered));
      }
    }
  }

  InputFile file_;
  std::optional<hdf5::Dataset> dataset_;
  Layout layout_;
  std::string name_;
  std::string format_;
  std::function<void(const ReadProgress&)> on_progress_;
  std::int64_t first_row_;
  std::int64_t next_row_ = first_row_;
  std::vector<std::byte> staging_;
};

std::string choose_dataset(const hdf5::File& file, const Location& location, const std::string& usual) {
  if (!location.dataset.empty()) return location.dataset;
  const std::vector<std::string> names = file.names();
  if (names.size() == 1) return names.front();
  if (std::ranges::find(names, usual) != names.end()) return usual;
  refuse(location.file, fmt::format("it has the datasets {}; name one, as in {}:NAME", hdf5::listed(names),
                                    location.file.native()));
}

}  // namespace

std::unique_ptr<Reader> open_binary(InputFile file, const Format& format, const ReadOptions& options) {
  constexpr std::array family_names = {"NumPy", "vecs", "bin", "IDX"};
  const Layout layout = read_layout(file, format, options);
  std::string name = file.path();
  return std::make_unique<BinaryReader>(std::move(file), layout, std::move(name),
                                        family_names.at(static_cast<std::size_t>(format.family)), options);
}

std::unique_ptr<Reader> open_hdf5(const Location& location, const ReadOptions& options) {
  const hdf5::File container(location.file);
  hdf5::Dataset dataset = container.dataset(choose_dataset(container, location, options.dataset));
  std::string name = dataset.name();
  require_dimension(name, dataset.columns());
  const std::uint64_t rows = std::min<std::uint64_t>(dataset.rows(), uncounted - 1);
  const Layout layout{.scalar = dataset.scalar(),
                      .offset = dataset.offset().value_or(0),
                      .stated_rows = rows,
                      .dimension = dataset.columns(),
                      .end_row = std::min(static_cast<std::int64_t>(rows), end_row_of(options))};
  InputFile file(location.file);
  std::optional<hdf5::Dataset> indirect;
  if (dataset.offset()) {
    const std::uint64_t present = (file.size() - std::min(layout.offset, file.size())) / layout.row_bytes();
    if (present < rows) refuse_cut(file, layout, present);
  } else {
    indirect.emplace(std::move(dataset));
  }
  return std::make_unique<BinaryReader>(std::move(file), layout, std::move(name), "HDF5", options,
                                        std::move(indirect));
}

}  // namespace nearcode::datasets

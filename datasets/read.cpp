// Binary files of vectors, streamed or whole.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "datasets/layout.hpp"
#include "nearcode/datasets.hpp"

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
class BinaryReader final : public VectorReader {
 public:
  BinaryReader(const std::filesystem::path& path, const ReadOptions& options)
      : file_(path), layout_(read_layout(file_, options)) {}

  [[nodiscard]] ElementType type() const override { return element_type_for(layout_.scalar); }
  [[nodiscard]] std::int64_t dimension() const override {
    return static_cast<std::int64_t>(layout_.dimension);
  }
  [[nodiscard]] std::int64_t rows() const override { return layout_.rows; }

  std::int64_t read(void* rows, std::int64_t capacity) override {
    const std::int64_t count = std::min(capacity, layout_.rows - next_row_);
    const std::int64_t tile_row_bytes =
        layout_.is_column_major ? columns_a_tile * value_bytes() : row_bytes();
    const std::int64_t step = std::max<std::int64_t>(1, staging_bytes / tile_row_bytes);
    for (std::int64_t done = 0; done < count; done += step) {
      const std::int64_t part = std::min(step, count - done);
      std::byte* to = static_cast<std::byte*>(rows) + done * dense_row_bytes();
      if (layout_.is_column_major) {
        read_by_columns(part, to);
      } else {
        read_by_rows(part, to);
      }
      next_row_ += part;
    }
    return count;
  }

  LoadedVectors read_all() {
    if (rows() > max_rows) {
      refuse(file_.path(), fmt::format("it has {} rows; at most {} can be loaded at once", rows(), max_rows));
    }
    if (rows() == 0) return {{nullptr, type(), 0, dimension()}, nullptr};
    return lies_as_delivered() && layout_.offset % value_bytes() == 0 ? map_all() : copy_all();
  }

 private:
  [[nodiscard]] std::int64_t value_bytes() const { return static_cast<std::int64_t>(layout_.scalar.bytes); }
  [[nodiscard]] std::int64_t row_bytes() const { return static_cast<std::int64_t>(layout_.row_bytes()); }
  [[nodiscard]] std::size_t dense_row_bytes() const { return layout_.dimension * size_of(type()); }

  /// Whether the values of a row can be used as they are.
  [[nodiscard]] bool lies_as_delivered() const {
    return scalar_of(type()) == layout_.scalar && !layout_.is_big_endian && !layout_.is_column_major;
  }

  [[nodiscard]] LoadedVectors map_all() const {
    const std::shared_ptr<const std::byte> memory = file_.map();
    const std::byte* first_row = memory.get() + layout_.offset;
    check_prefixes(first_row, rows());
    Vectors vectors(first_row + layout_.row_prefix, type(), rows(), dimension());
    vectors.row_stride = row_bytes() / value_bytes();
    return {vectors, memory};
  }

  LoadedVectors copy_all() {
    const std::size_t bytes = rows() * dense_row_bytes();
    const std::shared_ptr<void> memory(std::malloc(bytes), [](void* block) { std::free(block); });
    if (!memory) {
      throw OutOfMemory(
          fmt::format("loading {} needs {} bytes of host memory", file_.path().native(), bytes));
    }
    read(memory.get(), rows());
    return {{memory.get(), type(), rows(), dimension()}, memory};
  }

  void read_by_rows(std::int64_t count, std::byte* to) {
    const std::uint64_t offset = layout_.offset + next_row_ * row_bytes();
    if (lies_as_delivered() && layout_.row_prefix == 0) return file_.read(offset, count * row_bytes(), to);
    staging_.resize(count * row_bytes());
    file_.read(offset, staging_.size(), staging_.data());
    check_prefixes(staging_.data(), count);
    const std::byte* values = staging_.data() + layout_.row_prefix;
    if (!lies_as_delivered()) return convert({values, count, dimension(), row_bytes(), value_bytes()}, to);
    const std::size_t bytes = dense_row_bytes();
    for (std::int64_t row = 0; row < count; ++row) {
      std::memcpy(to + row * bytes, values + row * row_bytes(), bytes);
    }
  }

  void read_by_columns(std::int64_t count, std::byte* to) {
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
  }

  void check_prefixes(const std::byte* first_row, std::int64_t count) const {
    if (layout_.row_prefix == 0) return;
    for (std::int64_t row = 0; row < count; ++row) {
      const auto stated = load<std::int32_t>(first_row + row * row_bytes());
      if (stated != dimension()) {
        refuse(file_.path(), fmt::format("row {} has dimension {}; expected {}, as in row 0", next_row_ + row,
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
            refuse(file_.path(), fmt::format("row {} holds {}, which float64 cannot represent exactly",
                                             next_row_ + row, value));
          }
        }
        const auto delivered = static_cast<Delivered>(value);
        std::memcpy(to + column, &delivered, sizeof(Delivered));
      }
    }
  }

  InputFile file_;
  Layout layout_;
  std::int64_t next_row_ = 0;
  std::vector<std::byte> staging_;
};

}  // namespace

std::unique_ptr<VectorReader> open_vectors(const std::filesystem::path& path, const ReadOptions& options) {
  return std::make_unique<BinaryReader>(path, options);
}

LoadedVectors load_vectors(const std::filesystem::path& path, const ReadOptions& options) {
  return BinaryReader(path, options).read_all();
}

}  // namespace nearcode::datasets

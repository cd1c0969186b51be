#include "engine/cpu/code_tables.hpp"

#include <cmath>
#include <cstring>

namespace nearcode::engine::cpu {
namespace {

/// What a tile adds to each code.
constexpr std::uint8_t offset = 0x80;

/// Modulo the range of `Whole`.
template <class Whole>
Whole wrapped(double value) {
  return static_cast<Whole>(std::lrint(std::clamp(value, -1e9, 1e9)));
}

}  // namespace

CodeTables::CodeTables(const kernels::Decoder& decoder, std::int64_t dimension)
    : dimension_(dimension),
      bits_(decoder.layout.bits),
      indices_(decoder.indices, decoder.indices + kernels::cpu::widened_length(dimension)),
      exact_{decoder.layout, decoder.stages, decoder.width, 0, {}, nullptr, nullptr} {
  if (decoder.is_scalar && bits_ == 8) {
    values_.assign(decoder.table, decoder.table + 2 * decoder.width);
    exact_.lines = values_.data();
    return;
  }
  // Where indices fill bytes, one look-up can serve all those in a byte.
  const bool fills_bytes = decoder.stages == 1 && 8 % bits_ == 0;
  if (fills_bytes) exact_.layout = {decoder.layout.bytes(), 8};
  const int codewords = exact_.layout.codewords();
  const std::int64_t count = std::int64_t{exact_.stages} * codewords * exact_.width;
  values_.resize(count + kernels::cpu::overrun_bytes);
  if (!fills_bytes) std::copy_n(decoder.table, count, values_.data());
  const std::vector<float> zeros(dimension);
  for (int word = 0; fills_bytes && word < codewords; ++word) {
    const std::vector<std::uint8_t> code(exact_.layout.bytes(), word);
    for (int column = 0; column < dimension; ++column)
      values_[word * exact_.width + column] = decoder(code.data(), zeros.data(), column);
  }

  for (int column = 0; column < dimension; ++column) {
    const int index = indices_[column] * bits_ / exact_.layout.bits;
    if (runs_.empty() || runs_.back().index != index) runs_.push_back({index, column});
    exact_.longest_run = std::max(exact_.longest_run, column + 1 - runs_.back().first);
  }
  runs_.push_back({0, static_cast<int>(dimension)});
  exact_.runs = {runs_.data(), runs_.size() - 1};
  exact_.values = values_.data();
}

void CodeTables::make_coarse(std::span<const double> centre, double size, kernels::cpu::CodedTiles& coded) {
  const std::int64_t width = exact_.width;
  coded.coarse = {exact_.layout, exact_.stages, exact_.width, exact_.longest_run,
                  exact_.runs,   nullptr,       nullptr};
  if (exact_.lines != nullptr) {
    lines_.resize(2 * width);
    for (std::int64_t column = 0; column < dimension_; ++column) {
      // The rounded line meets the true one at the centre.
      const double step = values_[width + column];
      const double middle = step == 0 ? 0 : (centre[column] - values_[column]) / step;
      const double rounded = std::rint(256 * step / size);
      lines_[column] = wrapped<std::uint16_t>(128 - middle * rounded);
      lines_[width + column] = wrapped<std::uint16_t>(rounded);
    }
    coded.coarse.lines = lines_.data();
    return;
  }

  // The bytes of several stages wrap as they are added, so only their sums need to be in range.
  const double limit = exact_.stages == 1 ? 127 : HUGE_VAL;
  const std::int64_t codewords = exact_.layout.codewords();
  bytes_.resize(values_.size());
  for (std::int64_t row = 0; row < exact_.stages * codewords; ++row) {
    for (std::int64_t column = 0; column < dimension_; ++column) {
      const double value = values_[row * width + column] - (row < codewords ? centre[column] : 0);
      bytes_[row * width + column] = wrapped<std::int8_t>(std::clamp(value / size, -limit, limit));
    }
  }
  coded.coarse.values = bytes_.data();
  if (exact_.stages > 1) return;
  const auto starts_a_word = [](const kernels::cpu::Run& run) { return run.first % 4 == 0; };
  if (bits_ == 4 && exact_.layout.bytes() >= 16) {
    make_columns();
  } else if (exact_.layout.bits == 8 && exact_.longest_run <= 8 &&
             std::ranges::all_of(exact_.runs, starts_a_word)) {
    make_words();
  }
  coded.columns = columns_;
  coded.words = words_;
}

void CodeTables::make_columns() {
  columns_.resize(indices_.size());
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    columns_[column].index = indices_[column];
    for (int word = 0; word < 16; ++word)
      columns_[column].bytes[word] = bytes_[word * 0x11 * exact_.width + column] ^ offset;
  }
}

void CodeTables::make_words() {
  words_.resize(indices_.size() / 4);
  for (std::size_t i = 0; i < words_.size(); ++i) {
    words_[i].index = indices_[4 * i] * bits_ / 8;
    for (int byte = 0; byte < 256; ++byte) {
      std::memcpy(&words_[i].words[byte], &bytes_[byte * exact_.width + 4 * i], 4);
      words_[i].words[byte] ^= offset * 0x01010101U;
    }
  }
}

}  // namespace nearcode::engine::cpu

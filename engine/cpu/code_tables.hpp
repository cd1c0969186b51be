// A Decoder's table, in the forms that the CPU's kernels read.
#pragma once

#include <vector>

#include "kernels/cpu/lists.hpp"
#include "kernels/decoder.hpp"

namespace nearcode::engine::cpu {

class CodeTables {
 public:
  CodeTables(const kernels::Decoder& decoder, std::int64_t dimension);
  CodeTables(const CodeTables&) = delete;
  CodeTables& operator=(const CodeTables&) = delete;

  /// Gives the Decoder's values, less the centroid.
  [[nodiscard]] const kernels::cpu::CodeTable<float>& exact() const { return exact_; }

  /// Gives `coded` the tables of those values less `centre`, in whole units of `size`.
  void make_coarse(std::span<const double> centre, double size, kernels::cpu::CodedTiles& coded);

 private:
  void make_columns();
  void make_words();

  std::int64_t dimension_;
  int bits_;                           ///< of the Decoder's indices
  std::vector<std::int32_t> indices_;  ///< the Decoder's, for a widened vector
  std::vector<kernels::cpu::Run> runs_;
  std::vector<float> values_;
  kernels::cpu::CodeTable<float> exact_;

  std::vector<std::int8_t> bytes_;
  std::vector<std::uint16_t> lines_;
  std::vector<kernels::cpu::NibbleColumn> columns_;
  std::vector<kernels::cpu::ByteWord> words_;
};

}  // namespace nearcode::engine::cpu

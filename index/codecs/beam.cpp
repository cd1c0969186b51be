#include "index/codecs/beam.hpp"

#include <algorithm>

namespace nearcode::codecs {
namespace {

bool has_table(const CodecParts& parts, int stage) {
  constexpr std::int64_t most_entries = 16 << 20;  // of all the tables together
  constexpr std::int64_t look_up_cost = 8;         // in multiplications
  const std::int64_t codewords = codewords_of(parts);
  const std::int64_t width = width_before(parts, stage);
  return stage > 0 && stage * (stage + 1) / 2 * codewords * codewords <= most_entries &&
         look_up_cost * stage * width <= (width - 1) * parts.dimension;
}

/// For how many paths of a row the widest stage without a table makes residuals and errors.
std::int64_t widest_direct(const CodecParts& parts) {
  int widest = 1;
  for (int stage = 1; stage < parts.spec.books; ++stage) {
    if (!has_table(parts, stage)) widest = width_before(parts, stage);
  }
  return widest;
}

}  // namespace

int width_before(const CodecParts& parts, int stage) {
  return std::min(parts.beam, 1 << std::min(stage * parts.spec.bits, 8));
}

Stage::Stage(const Context& context, const CodecParts& parts, const float* codebooks, int number)
    : number(number), columns(parts.dimension * codewords_of(parts)) {
  const std::int64_t codewords = codewords_of(parts);
  const std::int64_t dimension = parts.dimension;
  const MatrixView<const float> own = {codebooks + number * codewords * dimension, codewords, dimension};
  for (std::int64_t index = 0; index < codewords; ++index) {
    for (std::int64_t i = 0; i < dimension; ++i) columns[i * codewords + index] = own(index, i);
  }
  if (!has_table(parts, number)) return;
  table.resize(number * codewords * codewords);
  engine::run(Site(context, Device::cpu()), jobs::Multiply{{codebooks, number * codewords, dimension},
                                                           {columns.data(), dimension, codewords},
                                                           {table.data(), number * codewords, codewords}});
  std::vector<float> halves(codewords);
  for (std::int64_t index = 0; index < codewords; ++index) {
    const float* codeword = &own(index, 0);
    halves[index] =
        static_cast<float>(kernels::ordered_sum(kernels::AddProduct(), codeword, codeword, dimension) / 2);
  }
  for (std::int64_t first = 0; first < codewords; ++first) {
    for (std::int64_t index = 0; index < codewords; ++index)
      table[first * codewords + index] += halves[index];
  }
}

std::int64_t BeamSearch::beam_bytes(const CodecParts& parts) {
  return std::int64_t{2} * parts.beam * (8 * parts.spec.books + 4);
}

std::int64_t BeamSearch::scratch_bytes(const CodecParts& parts) {
  return 4 * widest_direct(parts) * (codewords_of(parts) + parts.dimension);
}

BeamSearch::BeamSearch(const Site& site, const CodecParts& parts, std::int64_t rows, std::int64_t batch)
    : site_(site),
      parts_(parts),
      rows_(rows),
      batch_(batch),
      paths_(site.array<std::int64_t>(2 * rows * parts.beam * parts.spec.books, "a beam search")),
      errors_(site.array<float>(2 * rows * parts.beam, "a beam search")),
      terms_(site.array<float>(batch * widest_direct(parts) * codewords_of(parts), "a beam search")),
      residuals_(site.array<float>(batch * widest_direct(parts) * parts.dimension, "a beam search")) {}

jobs::Beams BeamSearch::after(int stages) const {
  return jobs::Beams{paths_.data(), errors_.data(), parts_.beam, parts_.spec.books}.from(stages % 2 * rows_);
}

void BeamSearch::extend(const MatrixView<const float>& rows, const float* codebooks,
                        const PlacedStage& stage) const {
  const int codewords = codewords_of(parts_);
  const int width = width_before(parts_, stage.number);
  const bool is_direct = !has_table(parts_, stage.number);
  for (std::int64_t first = 0; first < rows.rows; first += batch_) {
    const std::int64_t count = std::min(batch_, rows.rows - first);
    const jobs::Beams from = after(stage.number).from(first);
    auto left = matrix(site_, rows.data + first * rows.columns, count, rows.columns);
    if (is_direct && stage.number > 0) {
      engine::run(site_,
                  jobs::Residuals{left, from, width, stage.number, codewords, codebooks, residuals_.data()});
      left = reading(matrix(site_, residuals_.data(), count * width, rows.columns));
    }
    engine::run(site_, jobs::Multiply{.left = left,
                                      .right = matrix(site_, stage.columns.data(), rows.columns, codewords),
                                      .out = matrix(site_, terms_.data(), left.rows, codewords),
                                      .of_differences = is_direct,
                                      .may_skip_zeros = !is_direct});
    const bool is_last = stage.number + 1 == parts_.spec.books;
    engine::run(site_, jobs::ExtendBeams{.rows = count,
                                         .from = from,
                                         .to = after(stage.number + 1).from(first),
                                         .width = width,
                                         .kept = is_last ? 1 : width_before(parts_, stage.number + 1),
                                         .stage = stage.number,
                                         .codewords = codewords,
                                         .terms = terms_.data(),
                                         .table = is_direct ? nullptr : stage.table.data()});
  }
}

}  // namespace nearcode::codecs

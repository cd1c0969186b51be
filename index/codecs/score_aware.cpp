// Score-aware training (Guo et al., ICML 2020). With u = sqrt(weight - 1) x / |x|, a row's loss is
// |error|² + (error · u)². Given the codes and the other codebooks, that is a small linear system for each
// codeword c, over its rows' runs of columns:
//
//     (count I + Σ u uᵀ) change = Σ (x - c + (error · u) u)
//
// The codebooks take turns, since all of them at once would each make up for the same error · u.
#include <fmt/format.h>

#include "index/codecs/product.hpp"
#include "nearcode/least_squares.hpp"

namespace nearcode::codecs {
namespace {

/// Refits codebooks on the host.
class Refit {
 public:
  Refit(const Site& host, CodecParts& parts, const MatrixView<const float>& rows)
      : host_(host),
        parts_(parts),
        split_(split_of(parts)),
        codewords_(codewords_of(parts)),
        rows_(rows),
        gains_(rows.rows),
        along_(rows.rows) {
    for_each_part(rows.rows, [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t row = first; row < end; ++row) {
        const float* values = &rows(row, 0);
        const double squares = kernels::ordered_sum(kernels::AddProduct(), values, values, rows.columns);
        gains_[row] = squares == 0 ? 0 : std::sqrt((parts.parallel_weight - 1) / squares);
      }
    });
  }

  void run(const jobs::Indices& indices) {
    for_each_part(rows_.rows, [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t row = first; row < end; ++row) {
        double sum = 0;
        for (int book = 0; book < indices.rows; ++book) {
          const float* values = &rows_(row, split_.first(book));
          const float* codeword = codeword_at(book, indices(book, row));
          for (int i = 0; i < split_.width(book); ++i) sum += (double{values[i]} - codeword[i]) * values[i];
        }
        along_[row] = sum * gains_[row];
      }
    });
    for (int book = 0; book < indices.rows; ++book) move_codewords(book, indices, solve(book, indices));
  }

 private:
  template <class Task>
  void for_each_part(std::int64_t count, const Task& task) const {
    engine::ThreadPool& threads = host_.threads();
    const std::int64_t parts = std::min<std::int64_t>(threads.threads(), count);
    threads.for_each(parts, [&](std::int64_t part, int /*worker*/) {
      task(part * count / parts, (part + 1) * count / parts);
    });
  }

  [[nodiscard]] float* codeword_at(int book, std::int64_t index) const {
    return &parts_.codebooks[(book * codewords_ + index) * split_.width(0)];
  }

  /// Each thread sums the systems of some codewords, over the rows in order.
  [[nodiscard]] std::vector<double> solve(int book, const jobs::Indices& indices) const {
    const std::int64_t width = split_.width(book);
    std::vector<double> lefts(codewords_ * width * width);
    std::vector<double> rights(codewords_ * width);
    for_each_part(codewords_, [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t row = 0; row < rows_.rows; ++row) {
        const std::int64_t index = indices(book, row);
        if (index < first || index >= end) continue;
        const float* values = &rows_(row, split_.first(book));
        const float* codeword = codeword_at(book, index);
        for (std::int64_t i = 0; i < width; ++i) {
          const double direction = values[i] * gains_[row];
          const double factor = direction * gains_[row];
          double* left = &lefts[(index * width + i) * width];
          for (std::int64_t j = 0; j < width; ++j) left[j] += factor * values[j];
          left[i] += 1;
          rights[index * width + i] += double{values[i]} - codeword[i] + along_[row] * direction;
        }
      }
    });
    // A codeword with no rows has a system of zeros, whose shortest solution leaves it where it is.
    std::vector<double> changes(rights.size());
    least_squares(host_.context(),
                  {MatrixView<double>{lefts.data(), width, width}, codewords_, width * width},
                  {MatrixView<double>{rights.data(), width, 1}, codewords_, width}, {changes.data()});
    return changes;
  }

  void move_codewords(int book, const jobs::Indices& indices, const std::vector<double>& changes) {
    const std::int64_t width = split_.width(book);
    for (std::int64_t i = 0; i < std::ssize(changes); ++i)
      codeword_at(book, i / width)[i % width] += static_cast<float>(changes[i]);
    for_each_part(rows_.rows, [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t row = first; row < end; ++row) {
        const float* values = &rows_(row, split_.first(book));
        const double* change = &changes[indices(book, row) * width];
        for (std::int64_t i = 0; i < width; ++i) along_[row] -= change[i] * values[i] * gains_[row];
      }
    });
  }

  const Site& host_;
  CodecParts& parts_;
  Split split_;
  std::int64_t codewords_;
  MatrixView<const float> rows_;
  std::vector<double> gains_;  ///< sqrt(weight - 1) / |row|
  std::vector<double> along_;  ///< error · u
};

Sample rotated_sample(const Training& training, const CodecParts& parts, double scale) {
  const Site& site = training.site;
  Sample sample = training.draw(site, training.sample_rows, scale);
  if (parts.rotation.empty()) return sample;
  const Mirror rotation(site, parts.rotation);
  auto memory = site.array<float>(sample.memory.size(), "the rotated sample");
  const auto rotated = matrix(site, memory.data(), sample.rows.rows, parts.dimension);
  const Site::Guard guard(site);
  engine::run(site, jobs::Multiply{sample.rows,
                                   matrix(site, rotation.data(), parts.dimension, parts.dimension), rotated});
  return {std::move(memory), reading(rotated)};
}

}  // namespace

void check_score_aware(const CodecParts& parts) {
  constexpr int widest = 256;
  if (const int width = split_of(parts).width(0); width > widest) {
    throw InvalidInput(fmt::format(
        "a codebook of {} covers {} columns; expected at most {} for score-aware training, which a "
        "parallel_weight of 1 turns off",
        to_string(parts.spec), width, widest));
  }
}

void train_score_aware(const Training& training, CodecParts& parts, const Phase& phase) {
  constexpr int rounds = 3;
  const Site& site = training.site;
  const Site host(site.context(), Device::cpu());
  const Split split = split_of(parts);
  const double scale = scale_toward(scaled_magnitude, training.ranges);
  parts.codebooks = scaled(parts.codebooks, scale);

  const Sample sample = rotated_sample(training, parts, scale);
  const std::int64_t rows = sample.rows.rows;
  const IndexArray index_array(site, split, rows);
  const jobs::Indices indices = index_array.first(rows);
  const bool is_remote = site.device().is_cuda();
  const std::vector<float> host_rows = site.download(sample.rows.data, is_remote ? sample.memory.size() : 0);
  Refit refit(host, parts, is_remote ? matrix(host, host_rows.data(), rows, parts.dimension) : sample.rows);
  for (int round = 0; round < rounds; ++round) {
    const std::vector<float> host_columns = codebook_columns(parts, 1);
    const Mirror codebooks(site, parts.codebooks);
    const Mirror columns(site, host_columns);
    const Site::Guard guard(site);
    assign_runs(site, parts, codebooks.data(), sample.rows, indices);
    engine::run(site, jobs::Rebalance{sample.rows.data, indices, split, codewords_of(parts), columns.data(),
                                      parts.parallel_weight});
    std::vector<std::int64_t> found = site.download(indices.data, indices.rows * indices.row_stride);
    refit.run({found.data(), indices.rows, rows, Device::cpu(), indices.row_stride});
    phase.reached((round + 1.0) / rounds);
  }
  parts.codebooks = scaled(parts.codebooks, 1 / scale);
}

}  // namespace nearcode::codecs

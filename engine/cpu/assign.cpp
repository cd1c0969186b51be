// `assign` on the CPU: a float32 screen and float64 for the rows in doubt, or a search for large codebooks.
#include "engine/cpu/assign.hpp"

#include <algorithm>
#include <mutex>

#include "engine/cpu/backend.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/pipeline.hpp"
#include "engine/resources.hpp"
#include "kernels/cpu/assign.hpp"
#include "kernels/cpu/kernels.hpp"

namespace nearcode::engine::cpu {
namespace {

/// A task takes this many rows through each head in turn, so that heads that share rows find them in the
/// cache.
constexpr std::int64_t block_rows = 128;

/// Heads are prepared together while their codebooks come to no more values than this.
constexpr std::int64_t values_at_once = 1 << 20;

/// In the units of Workers.
constexpr double cost_between_polls = 2e10;

/// A codebook in float64, for comparing a row with all of it.
class ExactCodebook {
 public:
  ExactCodebook(const Vectors& codebook, Metric metric)
      : metric_(metric),
        length_(kernels::cpu::widened_length(codebook.dimension)),
        values_(codebook.rows * length_) {
    for (std::int64_t code = 0; code < codebook.rows; ++code) {
      double* values = values_.data() + std::ssize(codes_) * length_;
      if (!kernels_.widen(codebook, code, values)) continue;
      codes_.push_back(static_cast<std::int32_t>(code));
      squares_.push_back(kernels_.squares(values, length_));
    }
  }

  [[nodiscard]] std::int32_t nearest(const Vectors& rows, std::int64_t row,
                                     std::vector<double>& scratch) const {
    scratch.resize(length_ + codes_.size());
    double* keys = scratch.data() + length_;
    if (codes_.empty() || !kernels_.widen(rows, row, scratch.data())) return -1;
    const double squares = kernels_.squares(scratch.data(), length_);
    const double least = kernels_.keys(metric_, {scratch.data(), &squares}, {values_.data(), squares_.data()},
                                       std::ssize(codes_), length_, keys);
    return codes_[std::find(keys, keys + codes_.size(), least) - keys];
  }

 private:
  const kernels::cpu::Kernels& kernels_ = kernels::cpu::best_kernels();
  Metric metric_;
  std::int64_t length_;
  std::vector<double> values_;  ///< of the acceptable codewords
  std::vector<double> squares_;
  std::vector<std::int32_t> codes_;
};

struct Head {
  std::optional<kernels::cpu::ScreenedCodebook> screened;
  std::optional<ExactCodebook> exact;  ///< made for the first row in doubt
  std::once_flag has_exact;
};

void screen_heads(const Context& context, const kernels::Lookup& lookup, Range heads) {
  ThreadPool& threads = context.resources().threads;
  const Workers workers(threads, threads.threads());
  const Vectors& shape = lookup.codebooks.first;
  const auto values = static_cast<double>(shape.rows * (shape.dimension + 4));
  std::vector<Head> prepared(heads.size());
  workers.split(heads.size(), 200 * values, [&](Range some, int) {
    for (std::int64_t i = some.first; i < some.end; ++i)
      prepared[i].screened.emplace(lookup.codebooks[heads.first + i], lookup.metric);
  });

  const auto look_up = [&](std::int64_t item, std::vector<double>& scratch) {
    const std::int64_t number = heads.first + item % heads.size();
    const std::int64_t first = item / heads.size() * block_rows;
    Head& head = prepared[number - heads.first];
    const Vectors rows =
        lookup.rows[number].slice(first, std::min(block_rows, lookup.rows.first.rows - first));
    std::int32_t codes[block_rows];
    kernels::cpu::screen_nearest(*head.screened, rows, codes);
    for (std::int64_t row = 0; row < rows.rows; ++row) {
      if (codes[row] == kernels::cpu::in_doubt) {
        std::call_once(head.has_exact, [&] { head.exact.emplace(lookup.codebooks[number], lookup.metric); });
        codes[row] = head.exact->nearest(rows, row, scratch);
      }
      lookup.write(number, first + row, codes[row]);
    }
  };
  const std::int64_t items = divide_up(lookup.rows.first.rows, block_rows) * heads.size();
  const double item_cost =
      3 * values * static_cast<double>(std::min(block_rows, lookup.rows.first.rows + 16));
  const std::int64_t step =
      threads.threads() * (1 + static_cast<std::int64_t>(cost_between_polls / item_cost));
  for (std::int64_t first = 0; first < items; first += step) {
    context.throw_if_cancelled();
    workers.split(std::min(step, items - first), item_cost, [&](Range some, int) {
      std::vector<double> scratch;
      for (std::int64_t item = some.first; item < some.end; ++item) look_up(first + item, scratch);
    });
  }
}

/// Whether a search's int8 screen repays what it spends on each row and codeword.
bool suits_search(const kernels::Lookup& lookup) {
  const Vectors& codebook = lookup.codebooks.first;
  return codebook.dimension > 16 && codebook.rows >= 512 && codebook.rows * codebook.dimension >= 65'536 &&
         lookup.rows.first.rows >= 512;
}

/// Returns false if a value is not acceptable, which a search refuses.
bool search_head(const Context& context, const kernels::Lookup& lookup, std::int64_t head) {
  const Vectors codebook = lookup.codebooks[head];
  const Vectors rows = lookup.rows[head];
  const std::int64_t step = std::min<std::int64_t>(rows.rows, 1 << 18);
  std::vector<float> distances(step);
  std::vector<std::int64_t> ids(step);
  try {
    const auto backend = make_backend(
        context, codebook, {codebook.rows, codebook.dimension, lookup.metric, Route::highway}, true);
    for (std::int64_t first = 0; first < rows.rows; first += step) {
      const std::int64_t count = std::min(step, rows.rows - first);
      search_view(context, *backend, rows.slice(first, count), {distances.data(), ids.data(), count, 1});
      for (std::int64_t row = 0; row < count; ++row) lookup.write(head, first + row, ids[row]);
    }
  } catch (const InvalidInput&) {
    return false;
  }
  return true;
}

}  // namespace

void assign(const Context& context, const kernels::Lookup& lookup) {
  const Vectors& codebook = lookup.codebooks.first;
  const bool searches = suits_search(lookup);
  const std::int64_t step = searches ? 1 : divide_up(values_at_once, codebook.rows * codebook.dimension);
  for (std::int64_t first = 0; first < lookup.rows.count; first += step) {
    if (!searches || !search_head(context, lookup, first))
      screen_heads(context, lookup, {first, std::min(lookup.rows.count, first + step)});
  }
}

}  // namespace nearcode::engine::cpu

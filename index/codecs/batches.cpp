#include "index/codecs/batches.hpp"

#include <algorithm>

#include "engine/copy.hpp"
#include "engine/refusals.hpp"

namespace nearcode::codecs {

std::int64_t batch_rows(const Site& site, std::int64_t rows, std::int64_t bytes_each) {
  // A GPU wants few launches, from blocks that its pool recycles. A core wants its share to stay in cache.
  constexpr std::int64_t for_gpu = 160 << 20;
  constexpr std::int64_t for_thread = 2 << 20;
  constexpr std::int64_t least_for_thread = 192;
  const std::int64_t threads = site.threads().threads();
  const std::int64_t wanted = site.device().is_cuda()
                                  ? for_gpu / bytes_each
                                  : threads * std::max(least_for_thread, for_thread / bytes_each);
  const auto affordable = static_cast<std::int64_t>(site.room() / 2 / bytes_each);
  const std::int64_t most = std::max<std::int64_t>(std::min(wanted, affordable), 1);
  return rows <= most ? std::max<std::int64_t>(rows, 1) : divide_up(rows, divide_up(rows, most));
}

Batches::Batches(const Site& site, const Vectors& input, const Output& output, std::int64_t scratch_bytes)
    : site_(site),
      input_(input),
      output_(output),
      stages_input_(!site.holds(input.device)),
      stages_output_(output.row_bytes > 0 && !site.holds(output.device)) {
  const std::int64_t bytes = scratch_bytes +
                             (stages_input_ ? static_cast<std::int64_t>(engine::row_bytes(input)) : 0) +
                             (stages_output_ ? output.row_bytes : 0);
  // Work that needs no scratch is cut too, which stops it soon after a bad row.
  capacity_ = batch_rows(site, input.rows, std::max(bytes, input.dimension));
}

void Batches::run(const std::function<void(const Batch&)>& work) const {
  const auto staging = [&](bool is_needed, std::int64_t row_bytes) {
    return site_.array<std::byte>(is_needed ? capacity_ * row_bytes : 0, "a codec's batch");
  };
  const auto inputs = staging(stages_input_, static_cast<std::int64_t>(engine::row_bytes(input_)));
  const auto outputs = staging(stages_output_, output_.row_bytes);
  const auto flag = site_.array<unsigned>(1, "a codec's batch");
  const Site::Guard guard(site_);
  unsigned first_bad = jobs::BadRow::none;
  site_.copy(&first_bad, Device::cpu(), flag.data(), site_.device(), 1);
  for (std::int64_t first = 0; first < input_.rows; first += capacity_) {
    site_.context().throw_if_cancelled();
    const Vectors rows = input_.slice(first, std::min(capacity_, input_.rows - first));
    std::byte* output = static_cast<std::byte*>(output_.data) + first * output_.row_bytes;
    work({stages_input_ ? site_.bring(rows, inputs.data()) : rows,
          stages_output_ ? outputs.data() : output,
          {flag.data()}});
    site_.copy(flag.data(), site_.device(), &first_bad, Device::cpu(), 1);
    if (first_bad != jobs::BadRow::none) throw engine::RefusedValue("vectors", first + first_bad);
    if (stages_output_)
      site_.copy(outputs.data(), site_.device(), output, output_.device, rows.rows * output_.row_bytes);
  }
}

}  // namespace nearcode::codecs

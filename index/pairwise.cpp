#include "nearcode/pairwise.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "engine/copy.hpp"
#include "engine/dense/backend.hpp"
#include "engine/lanes.hpp"
#include "engine/plan.hpp"
#include "engine/refusals.hpp"
#include "engine/resources.hpp"
#include "index/checks.hpp"

namespace nearcode {
namespace {

using engine::Pairing;

/// What a sink is given at once, unless one row is more.
constexpr std::int64_t band_bytes = 32 << 20;

std::int64_t count_pairs(const VectorSets& a, const VectorSets& b) {
  if (a.count != b.count && a.count != 1 && b.count != 1) {
    throw InvalidInput(
        fmt::format("a has {} sets but b has {}; expected as many, or one on either side", a.count, b.count));
  }
  return a.count == 1 ? b.count : a.count;
}

void check_pairing(const Pairing& pairing) {
  const Vectors& a = pairing.a.first;
  const Vectors& b = pairing.b.first;
  if (a.dimension != b.dimension)
    throw InvalidInput(fmt::format("a has dimension {} but b has dimension {}", a.dimension, b.dimension));
  checks::output_type("result", pairing.result_type);
  engine::check_type(pairing.metric, "rows of a", a.type);
  engine::check_type(pairing.metric, "rows of b", b.type);
}

/// Whether the result meets the addresses from a side's lowest value to its highest.
bool overlaps(const VectorSets& side, const Matrices& result) {
  const Vectors& first = side.first;
  const auto size = static_cast<std::int64_t>(size_of(first.type));
  auto low = reinterpret_cast<std::intptr_t>(first.data);
  auto high = low + size;
  for (const std::int64_t reach : {(side.count - 1) * side.stride, (first.rows - 1) * first.row_stride,
                                   (first.dimension - 1) * first.column_stride})
    (reach < 0 ? low : high) += reach * size;
  const auto start = reinterpret_cast<std::intptr_t>(result.data);
  return start < high && low < start + result.count * result.rows * result.columns *
                                           static_cast<std::int64_t>(size_of(result.type));
}

engine::Effort effort_of(const Pairing& pairing) {
  const auto pairs = static_cast<double>(pairing.a.count);
  const auto rows = static_cast<double>(pairing.a.first.rows);
  const auto columns = static_cast<double>(pairing.b.first.rows);
  const auto dimension = static_cast<double>(pairing.a.first.dimension);
  const double words = pairing.arithmetic() == ElementType::float64 ? 2 : 1;
  const double values = pairs * ((rows + columns) * dimension + rows * columns) * words;
  return {.products = 4 * pairs * rows * columns * dimension * words, .values = values, .kept = values};
}

/// A call whose arguments have been checked.
class Call {
 public:
  Call(const Context& context, const VectorSets& a, const VectorSets& b, Metric metric, ElementType type,
       const checks::Operand& result)
      : pairing_{a, b, metric, type, result.memory}, site_(context, check_and_place(context, result)) {}

  [[nodiscard]] bool is_empty() const {
    return pairing_.a.count == 0 || pairing_.a.first.rows == 0 || pairing_.b.first.rows == 0;
  }

  void run(const Matrices& result) {
    if (result.device.is_cuda() && !site_.device().is_cuda()) {
      auto* next = static_cast<std::byte*>(result.data);
      return in_bands(1, [&](std::int64_t /*pair*/, std::int64_t /*row*/, const VectorSets& band) {
        const auto bytes = static_cast<std::int64_t>(engine::dense_bytes(band.first)) * band.count;
        site_.copy(static_cast<const std::byte*>(band.first.data), Device::cpu(), next, result.device, bytes);
        next += bytes;
      });
    }
    start(pairing_.a.count, result.rows);
    compute(pairing_.a, pairing_.b, result.data);
  }

  void run(MatrixSink& sink) {
    in_bands(2, [&](std::int64_t pair, std::int64_t row, const VectorSets& band) {
      for (std::int64_t i = 0; i < band.count; ++i) sink.write(pair + i, row, band[i]);
    });
  }

 private:
  /// Gives both sides as many sets.
  Device check_and_place(const Context& context, const checks::Operand& result) {
    const std::int64_t most = pairing_.metric == Metric::inner_product ? INT64_MAX : max_dimension;
    const checks::Operand a = checks::operand("rows of a", pairing_.a, most);
    const checks::Operand b = checks::operand("rows of b", pairing_.b, most);
    check_pairing(pairing_);
    const std::int64_t pairs = count_pairs(pairing_.a, pairing_.b);
    for (VectorSets* side : {&pairing_.a, &pairing_.b})
      *side = {side->first, pairs, side->count == 1 ? 0 : side->stride};
    const Device device = checks::place_call(context, {a, b, result}, effort_of(pairing_));
    // A driver alone makes a GPU usable for searches, so one that nobody asked for may lack cuBLAS.
    const bool is_optional = device.is_cuda() && !context.device().is_cuda() && !a.memory.is_cuda() &&
                             !b.memory.is_cuda() && !result.memory.is_cuda();
    return is_optional && !engine::cuda::has_cublas() ? Device::cpu() : device;
  }

  /// Makes an engine for up to so many pairs and rows of `a` at a time.
  void start(std::int64_t pairs, std::int64_t rows) {
    const bool on_gpu = site_.device().is_cuda();
    for (std::size_t i = 0; i < copies_.size(); ++i) {
      VectorSets& side = i == 0 ? pairing_.a : pairing_.b;
      if (on_gpu || !side.first.device.is_cuda()) continue;
      const auto bytes =
          static_cast<std::int64_t>(engine::dense_bytes(side.first)) * engine::distinct_sets(side);
      copies_.at(i) = site_.array<std::byte>(bytes, "a copy of vectors from a GPU");
      side = engine::bring_sets(site_, side, copies_.at(i).data());
    }
    Pairing most = pairing_;
    most.a = engine::some_rows(engine::some_sets(most.a, 0, pairs), 0, rows);
    most.b = engine::some_sets(most.b, 0, pairs);
    engine_ =
        on_gpu ? engine::cuda::make_pair_engine(site_, most) : engine::cpu::make_pair_engine(site_, most);
  }

  void compute(const VectorSets& a, const VectorSets& b, void* result) {
    const std::int64_t columns = b.first.rows;
    if (engine_->compute(a, b, {result, pairing_.result_type, columns, a.first.rows * columns}) ||
        is_checked_)
      return;
    refuse_bad_row("a", pairing_.a);
    refuse_bad_row("b", pairing_.b);
    is_checked_ = true;
  }

  /// A product is a matter of float64 alone, so its values may have all of that range.
  void refuse_bad_row(const char* name, const VectorSets& side) const {
    const bool is_product = pairing_.metric == Metric::inner_product;
    const auto bad = engine::find_bad_row(site_.context(), side, is_product ? DBL_MAX : FLT_MAX);
    if (!bad) return;
    throw InvalidInput(
        fmt::format("row {} of {}{} holds {}", bad->row, name,
                    engine::distinct_sets(side) > 1 ? fmt::format("[{}]", bad->set) : "",
                    is_product ? "NaN or infinity" : "NaN, infinity or a value beyond float32's range"));
  }

  /// Computes bands of whole rows, or of whole matrices, into host memory. With two lanes, `take` has one
  /// while the next is computed.
  template <class Take>
  void in_bands(int lanes, const Take& take) {
    const std::int64_t pairs = pairing_.a.count;
    const std::int64_t rows = pairing_.a.first.rows;
    const std::int64_t columns = pairing_.b.first.rows;
    const std::int64_t row_bytes = columns * static_cast<std::int64_t>(size_of(pairing_.result_type));
    const std::int64_t band_rows = std::clamp<std::int64_t>(band_bytes / row_bytes, 1, rows);
    const std::int64_t band_pairs = std::clamp<std::int64_t>(band_bytes / row_bytes / rows, 1, pairs);
    const std::int64_t down = divide_up(rows, band_rows);
    const std::int64_t bands = divide_up(pairs, band_pairs) * down;
    start(band_pairs, band_rows);

    struct Band {
      engine::Block memory;
      std::int64_t pair = 0;
      std::int64_t row = 0;
      VectorSets values;
    };
    std::vector<Band> held(std::min<std::int64_t>(lanes, bands));
    const std::size_t bytes = band_pairs * band_rows * row_bytes;
    for (Band& band : held) band.memory = site_.context().resources().host_memory->borrow(bytes, bytes);
    site_.wait();  // the name of a per-thread stream means another stream on another lane
    std::int64_t next = 0;
    const auto compute_next = [&](int lane) {
      if (next == bands) return false;
      Band& band = held[lane];
      band.pair = next / down * band_pairs;
      band.row = next++ % down * band_rows;
      const std::int64_t count = std::min(band_pairs, pairs - band.pair);
      const std::int64_t height = std::min(band_rows, rows - band.row);
      band.values = {{band.memory.data(), pairing_.result_type, height, columns}, count, height * columns};
      compute(engine::some_rows(engine::some_sets(pairing_.a, band.pair, count), band.row, height),
              engine::some_sets(pairing_.b, band.pair, count), band.memory.data());
      return true;
    };
    engine::run_lanes(static_cast<int>(held.size()),
                      {.read = compute_next,
                       .work = [](int /*lane*/) {},
                       .write = [&](int lane) { take(held[lane].pair, held[lane].row, held[lane].values); }});
  }

  Pairing pairing_;
  const engine::Site site_;
  std::array<engine::Array<std::byte>, 2> copies_;
  std::unique_ptr<engine::PairEngine> engine_;
  bool is_checked_ = false;  ///< a kernel's suspicion was unfounded, as when a product overflows
};

}  // namespace

void pairwise(const Context& context, const VectorSets& a, const VectorSets& b, const Matrices& result,
              Metric metric) {
  checks::reporting_memory("pairwise", [&] {
    const bool is_empty = result.count == 0 || result.rows == 0 || result.columns == 0;
    Call call(context, a, b, metric, result.type,
              {"result", result.data, size_of(result.type), result.device, is_empty});
    const std::int64_t pairs = count_pairs(a, b);
    if (result.count != pairs || result.rows != a.first.rows || result.columns != b.first.rows) {
      throw InvalidInput(fmt::format("the result is {} matrices of {} x {}; expected {} of {} x {}",
                                     result.count, result.rows, result.columns, pairs, a.first.rows,
                                     b.first.rows));
    }
    if (call.is_empty()) return;
    if (overlaps(a, result) || overlaps(b, result))
      throw InvalidInput("the result overlaps a or b; expected memory of its own");
    call.run(result);
  });
}

void pairwise(const Context& context, const VectorSets& a, const VectorSets& b, MatrixSink& sink,
              Metric metric) {
  checks::reporting_memory("pairwise", [&] {
    Call call(context, a, b, metric, sink.type(), {"result", nullptr, 1, Device::cpu(), true});
    if (!call.is_empty()) call.run(sink);
  });
}

}  // namespace nearcode

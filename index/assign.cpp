#include "nearcode/assign.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/copy.hpp"
#include "engine/cpu/assign.hpp"
#include "engine/cuda/assign.hpp"
#include "engine/devices.hpp"
#include "engine/site.hpp"
#include "index/checks.hpp"

namespace nearcode {
namespace {

using engine::Site;
using kernels::Lookup;

/// Rows that are not where the work is are brought over in pieces of at most this size.
constexpr std::size_t piece_bytes = 64U << 20U;

void check(const Lookup& lookup) {
  const auto& [codebooks, rows, codes, metric] = lookup;
  if (metric == Metric::manhattan || metric == Metric::hamming) {
    throw InvalidInput(fmt::format(
        "metric is {}; assign takes sqeuclidean, euclidean, cosine or inner_product", to_string(metric)));
  }
  if (codebooks.count != rows.count || rows.count < 0) {
    throw InvalidInput(
        fmt::format("the codebooks have {} heads but the rows have {}", codebooks.count, rows.count));
  }
  if (codebooks.first.dimension != rows.first.dimension) {
    throw InvalidInput(fmt::format("the rows have dimension {} but the codebooks have dimension {}",
                                   rows.first.dimension, codebooks.first.dimension));
  }
  if (codebooks.first.rows < 1 || codebooks.first.rows > max_rows)
    throw InvalidInput(
        fmt::format("a codebook has {} codewords; expected 1 to {}", codebooks.first.rows, max_rows));
  if (codes.rows != rows.count || codes.columns != rows.first.rows) {
    throw InvalidInput(fmt::format("the shape of the codes is ({}, {}); expected ({}, {})", codes.rows,
                                   codes.columns, rows.count, rows.first.rows));
  }
  if (rows.count == 0) return;
  checks::vectors("codebooks", codebooks.first);
  checks::vectors("rows", rows.first);
  if (codes.columns > 0) checks::pointer("codes", codes.data, sizeof *codes.data);
}

void run(const Context& context, const Lookup& lookup) {
  lookup.codes.device.is_cuda() ? engine::cuda::assign(context, lookup)
                                : engine::cpu::assign(context, lookup);
}

/// For arrays in several places. The codes are on the site or on the host.
void run_in_pieces(const Site& site, const Lookup& lookup) {
  const auto room_for = [&](const Vectors& vectors, const char* purpose) {
    return site.array<std::byte>(
        site.holds(vectors.device) ? 0 : static_cast<std::int64_t>(engine::dense_bytes(vectors)), purpose);
  };
  const auto here = [&](const Vectors& vectors, const engine::Array<std::byte>& room) {
    return room.size() == 0 ? vectors : site.bring(vectors, room.data());
  };
  const Vectors& all = lookup.rows.first;
  const auto codebook_room = room_for(lookup.codebooks.first, "a codebook");
  const std::size_t fitting =
      std::min(piece_bytes, site.room() / 2) / (engine::row_bytes(all) + sizeof(std::int64_t));
  const auto step = std::clamp<std::int64_t>(static_cast<std::int64_t>(fitting), 1, all.rows);
  const auto row_room = room_for(all.slice(0, step), "a piece of the rows");
  const auto codes =
      site.array<std::int64_t>(site.holds(lookup.codes.device) ? 0 : step, "a piece of the codes");
  std::vector<std::int64_t> on_host(codes.size());
  const Site::Guard guard(site);
  for (std::int64_t head = 0; head < lookup.rows.count; ++head) {
    const Vectors codebook = here(lookup.codebooks[head], codebook_room);
    for (std::int64_t first = 0; first < all.rows; first += step) {
      site.context().throw_if_cancelled();
      const Vectors rows = here(lookup.rows[head].slice(first, std::min(step, all.rows - first)), row_room);
      MatrixView<std::int64_t> part{codes.data(), 1, rows.rows, site.device()};
      if (codes.size() == 0) {
        part.data = lookup.codes.data + head * lookup.codes.row_stride + first * lookup.codes.column_stride;
        part.column_stride = lookup.codes.column_stride;
      }
      run(site.context(), {codebook, rows, part, lookup.metric});
      if (codes.size() == 0) continue;
      site.copy(codes.data(), site.device(), on_host.data(), Device::cpu(), rows.rows);
      for (std::int64_t row = 0; row < rows.rows; ++row) lookup.write(head, first + row, on_host[row]);
    }
  }
  site.wait();
}

}  // namespace

void assign(const Context& context, const VectorSets& codebooks, const VectorSets& rows,
            const MatrixView<std::int64_t>& codes, Metric metric) {
  const Lookup lookup{codebooks, rows, codes, metric};
  check(lookup);
  if (rows.count == 0 || rows.first.rows == 0) return;
  checks::reporting_memory("assign", [&] {
    Device device = codes.device;
    if (!device.is_cuda()) {
      engine::Effort effort =
          engine::search_effort(codebooks.first.rows, rows.first.dimension, rows.count * rows.first.rows);
      effort.products *= 2;
      device = engine::choose_device(
          context, rows.first.device.is_cuda() ? rows.first.device : codebooks.first.device, effort);
    }
    checks::reachable("codebooks", codebooks.first.device, device);
    checks::reachable("rows", rows.first.device, device);
    const auto is_there = [&](Device memory) { return engine::is_local(memory, device); };
    if (is_there(codes.device) && is_there(rows.first.device) && is_there(codebooks.first.device))
      return run(context, lookup);
    run_in_pieces(Site(context, device), lookup);
  });
}

}  // namespace nearcode

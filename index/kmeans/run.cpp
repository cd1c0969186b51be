#include "index/kmeans/run.hpp"

#include <algorithm>

#include "engine/cpu/workers.hpp"
#include "engine/cuda/kmeans.hpp"
#include "engine/resources.hpp"

namespace nearcode::training {

void run(const Site& site, const tasks::Task& task) {
  const auto extent = std::visit([](const tasks::Extent& kind) { return kind; }, task);
  if (extent.items == 0) return;
  if (site.device().is_cuda())
    return engine::cuda::run_kmeans_task(site.context(), site.device().ordinal, task);

  engine::ThreadPool& pool = site.context().resources().threads;
  const engine::cpu::Workers workers(pool, pool.threads());
  double cost = 50.0 * static_cast<double>(extent.dimension + 16);
  if (std::holds_alternative<tasks::FindPairs>(task)) cost *= static_cast<double>(extent.items);

  if (const auto* sums = std::get_if<tasks::Accumulate>(&task)) {
    // Each share reads all of its problem's labels, so there are no more than it takes to use the threads.
    const std::int64_t k = sums->model.k;
    const std::int64_t shares = std::min(k, divide_up<std::int64_t>(pool.threads(), extent.problems));
    cost *= static_cast<double>(extent.items) / static_cast<double>(shares);
    return workers.split(extent.problems * shares, cost, [&](engine::cpu::Range range, int /*worker*/) {
      for (std::int64_t i = range.first; i < range.end; ++i)
        tasks::run_on_cpu(task, {i / shares, i % shares * k / shares, (i % shares + 1) * k / shares});
    });
  }
  // Problems are often slices of the same rows, so a block of those goes through all of them while in cache.
  const std::int64_t block = std::min<std::int64_t>(extent.items, 64);
  workers.split(
      divide_up(extent.items, block) * extent.problems, cost * static_cast<double>(block),
      [&](engine::cpu::Range range, int /*worker*/) {
        for (std::int64_t i = range.first; i < range.end; ++i) {
          const std::int64_t first = i / extent.problems * block;
          tasks::run_on_cpu(task, {i % extent.problems, first, std::min(extent.items, first + block)});
        }
      });
}

void clear(const Site& site, void* memory, std::size_t bytes) {
  constexpr std::int64_t words = 256 / sizeof(std::int64_t);
  run(site, tasks::Clear{{.items = static_cast<std::int64_t>(bytes / 256), .dimension = words},
                         static_cast<std::int64_t*>(memory)});
}

}  // namespace nearcode::training

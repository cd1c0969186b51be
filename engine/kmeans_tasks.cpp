#include "engine/kmeans_tasks.hpp"

#include <algorithm>

#include "engine/cpu/workers.hpp"
#include "engine/cuda/jobs.hpp"

namespace nearcode::engine {

namespace tasks = kernels::kmeans;

void run(const Site& site, const tasks::Task& task) {
  const auto extent = std::visit([](const tasks::Extent& kind) { return kind; }, task);
  if (extent.items == 0) return;
  if (site.device().is_cuda()) return cuda::run_kmeans_task(site, task);

  const cpu::Workers workers(site.threads());
  double cost = 50.0 * static_cast<double>(extent.dimension + 16);
  if (std::holds_alternative<tasks::FindPairs>(task)) cost *= static_cast<double>(extent.items);

  if (const auto* sums = std::get_if<tasks::Accumulate>(&task)) {
    // Each share reads all of its problem's labels, so there are no more than it takes to use the threads.
    const std::int64_t k = sums->model.k;
    const std::int64_t shares =
        std::min(k, divide_up<std::int64_t>(site.threads().threads(), extent.problems));
    cost *= static_cast<double>(extent.items) / static_cast<double>(shares);
    return workers.split(extent.problems * shares, cost, [&](cpu::Range range, int /*worker*/) {
      for (std::int64_t i = range.first; i < range.end; ++i)
        tasks::run_on_cpu(task, {i / shares, i % shares * k / shares, (i % shares + 1) * k / shares});
    });
  }
  // Problems are often slices of the same rows, so a block of those goes through all of them while in cache.
  const std::int64_t block = std::min<std::int64_t>(extent.items, 64);
  workers.split(
      divide_up(extent.items, block) * extent.problems, cost * static_cast<double>(block),
      [&](cpu::Range range, int /*worker*/) {
        for (std::int64_t i = range.first; i < range.end; ++i) {
          const std::int64_t first = i / extent.problems * block;
          tasks::run_on_cpu(task, {i % extent.problems, first, std::min(extent.items, first + block)});
        }
      });
}

}  // namespace nearcode::engine

#include "engine/codec_jobs.hpp"

#include "engine/cpu/workers.hpp"
#include "engine/cuda/jobs.hpp"

namespace nearcode::engine {

void run(const Site& site, const kernels::codecs::Job& job) {
  const auto [items, work_each] =
      std::visit([](const auto& chosen) { return std::pair(chosen.items(), chosen.work_each()); }, job);
  if (items == 0) return;
  site.context().throw_if_cancelled();
  if (site.device().is_cuda()) return cuda::run_codec_job(site, job);
  constexpr double cost_of_a_value = 25;
  cpu::Workers(site.threads())
      .split(items, cost_of_a_value * static_cast<double>(work_each), [&](cpu::Range range, int /*worker*/) {
        site.context().throw_if_cancelled();
        kernels::codecs::run_on_cpu(job, range.first, range.end);
      });
}

}  // namespace nearcode::engine

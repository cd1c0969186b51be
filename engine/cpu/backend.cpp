#include "engine/cpu/backend.hpp"

#include <unistd.h>

#include "engine/cpu/rows.hpp"
#include "engine/cpu/searcher.hpp"
#include "engine/pipeline.hpp"
#include "engine/thread_pool.hpp"

namespace nearcode::engine::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Context& context, const Vectors& rows, const IndexShape& shape, bool borrow)
      : Backend(shape, Device::cpu()), rows_(context, rows, shape, borrow) {}

  [[nodiscard]] Vectors rows() const override { return rows_.vectors(); }

  [[nodiscard]] std::unique_ptr<Searcher> searcher(const Context& context, const Job& job) const override {
    return make_searcher(context, rows_, job);
  }

 private:
  Rows rows_;
};

}  // namespace

DeviceInfo describe_device() {
  return {.device = Device::cpu(),
          .name = kernels::cpu::best_kernels().name,
          .processors = available_cores(),
          .memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))};
}

std::unique_ptr<Backend> make_backend(const Context& context, const Vectors& rows, const IndexShape& shape,
                                      bool borrow) {
  check_type(shape.metric, "base", rows.type);
  return std::make_unique<CpuBackend>(context, rows, shape, borrow);
}

}  // namespace nearcode::engine::cpu

#include "engine/cpu/backend.hpp"

#include <unistd.h>

#include "engine/cpu/lists.hpp"
#include "engine/cpu/rows.hpp"
#include "engine/cpu/searcher.hpp"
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

class ListBackend final : public Backend {
 public:
  ListBackend(const Context& context, std::unique_ptr<ListedRows> rows, const IndexShape& shape,
              const Vectors& centroids)
      : Backend(shape, Device::cpu()) {
    lists_.centroids = list_centroids(context, centroids, shape, rows->frame());
    lists_.rows = std::move(rows);
  }

  [[nodiscard]] Vectors rows() const override { return lists_.rows->vectors(); }

  [[nodiscard]] std::unique_ptr<Searcher> searcher(const Context& context, const Job& job) const override {
    return make_searcher(context, lists_, job);
  }

 private:
  Lists lists_;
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

std::unique_ptr<Backend> make_list_backend(const Context& context, const Vectors& rows,
                                           const IndexShape& shape, bool borrow, const Partition& partition) {
  return std::make_unique<ListBackend>(context, list_rows(context, rows, shape, borrow, partition), shape,
                                       partition.centroids);
}

std::unique_ptr<Backend> make_list_backend(const Context& context, const CodedRows& rows,
                                           const IndexShape& shape, const Partition& partition) {
  return std::make_unique<ListBackend>(context, list_codes(context, rows, shape, partition), shape,
                                       partition.centroids);
}

}  // namespace nearcode::engine::cpu

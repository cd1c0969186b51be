#include "engine/cpu/backend.hpp"

#include <unistd.h>

#include <algorithm>

#include "engine/copy.hpp"
#include "engine/resources.hpp"
#include "kernels/distance.hpp"

namespace nearcode::engine::cpu {
namespace {

using kernels::Neighbor;

/// Returns whether every value is acceptable.
bool widen_row(const Vectors& vectors, std::int64_t row, double* to) {
  kernels::with_elements(vectors.slice(row, 1).data, vectors.type, [&](const auto* values) {
    for (std::int64_t i = 0; i < vectors.dimension; ++i)
      to[i] = kernels::widen(values[i * vectors.column_stride]);
  });
  return std::all_of(to, to + vectors.dimension, [](double value) { return kernels::is_acceptable(value); });
}

class CpuSearcher final : public Searcher {
 public:
  CpuSearcher(const Context& context, const Vectors& rows, Metric metric, const Job& job)
      : threads_(context.resources().threads), rows_(rows), metric_(metric), k_(job.k) {
    const std::size_t bytes = threads_.threads() * worker_bytes();
    scratch_ = context.resources().host_scratch->borrow(bytes, bytes);
  }

  [[nodiscard]] std::int64_t batch_capacity() const override { return 1 << 20; }
  void start_batch(const Vectors& queries, const Results& results) override {
    queries_ = queries;
    results_ = results;
  }
  std::int64_t start_pass(const Pass& pass) override {
    return pass.method == Method::exhaustive ? batch_capacity() : 0;
  }
  void prepare(Slice slice) override {
    slice_ = slice;
    for (std::int64_t query = slice.first; query < slice.first + slice.count && !bad_query_; ++query) {
      if (!widen_row(queries_, query, scratch_.data<double>())) bad_query_ = query;
    }
  }
  void threshold() override {}
  void screen() override {}
  void verify() override {}
  void exhaust() override {
    if (bad_query_) return;
    threads_.for_each(slice_.count,
                      [&](std::int64_t index, int worker) { settle(slice_.first + index, worker); });
  }
  Progress finish_pass() override { return {0, bad_query_}; }
  void finish_batch() override {}

 private:
  [[nodiscard]] std::size_t worker_bytes() const {
    return rows_.dimension * sizeof(double) + (k_ + 1) * sizeof(Neighbor);
  }

  void settle(std::int64_t query, int worker) const {
    const std::int64_t dimension = rows_.dimension;
    auto* values = reinterpret_cast<double*>(scratch_.data() + worker * worker_bytes());
    auto* heap = reinterpret_cast<Neighbor*>(values + dimension);
    widen_row(queries_, query, values);
    const double squares = kernels::ordered_sum(kernels::AddProduct(), values, values, dimension);
    std::int64_t size = 0;
    for (std::int32_t row = 0; row < rows_.rows; ++row) {
      const double key = kernels::with_elements(rows_.slice(row, 1).data, rows_.type, [&](const auto* other) {
        if (kernels::is_euclidean(metric_)) {
          return kernels::ordered_sum(kernels::AddSquaredDifference(), values, other, dimension);
        }
        return kernels::key_of(metric_, kernels::ordered_sum(kernels::AddProduct(), values, other, dimension),
                               squares, kernels::ordered_sum(kernels::AddProduct(), other, other, dimension));
      });
      if (size == k_ && key >= heap[0].key) continue;
      heap[size++] = {key, row};
      std::push_heap(heap, heap + size);
      if (size > k_) std::pop_heap(heap, heap + size--);
    }
    std::sort_heap(heap, heap + size);
    for (std::int64_t rank = 0; rank < results_.k; ++rank) {
      kernels::write_result(results_, metric_, query, rank,
                            rank < size ? heap[rank] : kernels::no_neighbor());
    }
  }

  ThreadPool& threads_;
  Vectors rows_;
  Metric metric_;
  std::int64_t k_;
  Block scratch_;
  Vectors queries_;
  Results results_;
  Slice slice_ = {};
  std::optional<std::int64_t> bad_query_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Context& context, const Vectors& rows, const IndexShape& shape, bool borrow)
      : Backend(shape, Device::cpu()), rows_(rows) {
    Resources& resources = context.resources();
    if (!borrow || rows.column_stride != 1) {
      copy_ = resources.host_memory->allocate(dense_bytes(rows), "the base");
      rows_ = copy_dense(resources.threads, rows, copy_.data());
    }
    std::vector<double> values(rows.dimension);
    for (std::int64_t row = 0; row < rows.rows; ++row) {
      if (row % 1024 == 0) context.throw_if_cancelled();
      if (!widen_row(rows_, row, values.data())) refuse_value("base", row);
    }
  }

  [[nodiscard]] std::unique_ptr<Searcher> searcher(const Context& context, const Job& job) const override {
    return std::make_unique<CpuSearcher>(context, rows_, shape().metric, job);
  }

 private:
  Block copy_;
  Vectors rows_;
};

}  // namespace

DeviceInfo describe_device() {
  return {.device = Device::cpu(),
          .name = "scalar",
          .processors = available_cores(),
          .memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))};
}

std::unique_ptr<Backend> make_backend(const Context& context, const Vectors& rows, const IndexShape& shape,
                                      bool borrow) {
  return std::make_unique<CpuBackend>(context, rows, shape, borrow);
}

}  // namespace nearcode::engine::cpu

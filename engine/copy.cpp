#include "engine/copy.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/elements.hpp"

namespace nearcode::engine {
namespace {

constexpr std::size_t bytes_a_task = 256U << 10U;

template <class T>
void gather(const T* from, const Vectors& layout, T* to) {
  for (std::int64_t row = 0; row < layout.rows; ++row, from += layout.row_stride, to += layout.dimension) {
    if (layout.column_stride == 1) {
      std::copy_n(from, layout.dimension, to);
    } else {
      for (std::int64_t i = 0; i < layout.dimension; ++i) to[i] = from[i * layout.column_stride];
    }
  }
}

}  // namespace

void copy_bytes(ThreadPool& threads, const void* from, std::size_t bytes, void* to) {
  threads.for_each(static_cast<std::int64_t>(divide_up(bytes, bytes_a_task)), [&](std::int64_t task, int) {
    const std::size_t first = task * bytes_a_task;
    std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first,
                std::min(bytes_a_task, bytes - first));
  });
}

Vectors copy_dense(ThreadPool& threads, const Vectors& from, void* to) {
  if (is_dense(from)) {
    copy_bytes(threads, from.data, dense_bytes(from), to);
  } else {
    const auto step = static_cast<std::int64_t>(divide_up(bytes_a_task, row_bytes(from)));
    threads.for_each(divide_up(from.rows, step), [&](std::int64_t task, int) {
      const Vectors part = from.slice(task * step, std::min(step, from.rows - task * step));
      kernels::with_elements(part.data, part.type, [&]<class T>(const T* values) {
        gather(values, part, static_cast<T*>(to) + task * step * from.dimension);
      });
    });
  }
  return {to, from.type, from.rows, from.dimension};
}

}  // namespace nearcode::engine

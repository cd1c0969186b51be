#include "engine/copy.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/elements.hpp"

namespace nearcode::engine {
namespace {

constexpr std::int64_t bytes_a_task = 256 << 10;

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
  threads.for_each_run(
      static_cast<std::int64_t>(bytes), bytes_a_task, [&](std::int64_t first, std::int64_t end) {
        std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first, end - first);
      });
}

void fill_bytes(ThreadPool& threads, void* memory, int byte, std::size_t bytes) {
  threads.for_each_run(static_cast<std::int64_t>(bytes), bytes_a_task,
                       [&](std::int64_t first, std::int64_t end) {
                         std::memset(static_cast<char*>(memory) + first, byte, end - first);
                       });
}

Vectors copy_dense(ThreadPool& threads, const Vectors& from, void* to) {
  if (is_dense(from)) {
    copy_bytes(threads, from.data, dense_bytes(from), to);
  } else {
    const std::int64_t step = divide_up(bytes_a_task, static_cast<std::int64_t>(row_bytes(from)));
    threads.for_each_run(from.rows, step, [&](std::int64_t first, std::int64_t end) {
      const Vectors part = from.slice(first, end - first);
      kernels::with_elements(part.data, part.type, [&]<class T>(const T* values) {
        gather(values, part, static_cast<T*>(to) + first * from.dimension);
      });
    });
  }
  return {to, from.type, from.rows, from.dimension};
}

}  // namespace nearcode::engine

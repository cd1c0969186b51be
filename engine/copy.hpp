#pragma once

#include "engine/thread_pool.hpp"
#include "nearcode/views.hpp"

namespace nearcode::engine {

inline std::size_t row_bytes(const Vectors& vectors) {
  return static_cast<std::size_t>(vectors.dimension) * size_of(vectors.type);
}

inline std::size_t dense_bytes(const Vectors& vectors) {
  return static_cast<std::size_t>(vectors.rows) * row_bytes(vectors);
}

inline bool is_dense(const Vectors& vectors) {
  return (vectors.column_stride == 1 || vectors.dimension == 1) &&
         (vectors.row_stride == vectors.dimension || vectors.rows <= 1);
}

/// Copies host vectors with any strides into dense rows of the same type, and returns the view of those.
Vectors copy_dense(ThreadPool& threads, const Vectors& from, void* to);

// Both work on host memory, on several threads.
void copy_bytes(ThreadPool& threads, const void* from, std::size_t bytes, void* to);
void fill_bytes(ThreadPool& threads, void* memory, int byte, std::size_t bytes);

/// The bytes of one query's results.
inline std::size_t row_bytes(const Results& results) {
  return static_cast<std::size_t>(results.k) * (sizeof(std::int64_t) + size_of(results.distance_type));
}

/// Results shaped as `like` in one piece of memory: the ids, then the distances.
inline Results results_in(void* memory, Results like, Device device) {
  like.ids = static_cast<std::int64_t*>(memory);
  like.distances = like.ids + like.queries * like.k;
  like.device = device;
  return like;
}

}  // namespace nearcode::engine

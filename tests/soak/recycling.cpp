// Every context's memory goes round through two recyclers, so a block is dirty from other threads' problems.
#include "tests/support/recycler.hpp"

namespace {

nearcode::tests::Recycler on_gpu;
nearcode::tests::Recycler pinned;

}  // namespace

// The linker's --wrap gives these their names.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

cudaError_t __real_cudaMalloc(void** memory, std::size_t bytes);
cudaError_t __wrap_cudaMalloc(void** memory, std::size_t bytes) {
  return on_gpu.take(memory, bytes, __real_cudaMalloc);
}
cudaError_t __wrap_cudaFree(void* memory) { return on_gpu.give_back(memory); }

cudaError_t __real_cudaHostAlloc(void** memory, std::size_t bytes, unsigned flags);
cudaError_t __wrap_cudaHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  return pinned.take(memory, bytes, [&](void** fresh, std::size_t size) {
    return __real_cudaHostAlloc(fresh, size, flags);
  });
}
cudaError_t __wrap_cudaFreeHost(void* memory) { return pinned.give_back(memory); }
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

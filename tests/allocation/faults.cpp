#include "tests/allocation/faults.hpp"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#ifdef NEARCODE_TESTS_HAVE_CUDA
#include "tests/support/recycler.hpp"
#endif

namespace nearcode::tests {
namespace {

std::atomic<std::int64_t> left = INT64_MAX;
std::atomic<bool> is_lasting = false;
std::atomic<std::int64_t> live = 0;

#ifdef NEARCODE_TESTS_HAVE_CUDA
Recycler on_gpu;
Recycler pinned;
#endif

bool should_fail() {
  const std::int64_t allowed = left--;
  return allowed == 0 || (allowed < 0 && is_lasting);
}

void* counted(void* memory) {
  if (memory != nullptr) ++live;
  return memory;
}

void* allocate(std::size_t bytes) { return counted(should_fail() ? nullptr : std::malloc(bytes)); }

[[gnu::noinline]] void release(void* memory) {
  if (memory != nullptr) --live;
  std::free(memory);
}

}  // namespace

Fault::Fault(std::int64_t allowed, Shortage shortage) {
  is_lasting = shortage == Shortage::lasting;
  left = allowed;
}

Fault::~Fault() { left = INT64_MAX; }
std::int64_t Fault::unused() { return left; }
std::int64_t live_allocations() { return live; }

std::shared_ptr<Allocator> faulty_gpu_allocator() {
#ifdef NEARCODE_TESTS_HAVE_CUDA
  struct Faulty final : Allocator {
    void* allocate(std::size_t bytes, int /*ordinal*/) override {
      void* memory = nullptr;
      return should_fail() || on_gpu.take(&memory, bytes, cudaMalloc) != cudaSuccess ? nullptr
                                                                                     : counted(memory);
    }
    void release(void* memory, std::size_t /*bytes*/, int /*ordinal*/) noexcept override {
      --live;
      on_gpu.give_back(memory);
    }
  };
  return std::make_shared<Faulty>();
#else
  return nullptr;
#endif
}

}  // namespace nearcode::tests

using nearcode::tests::allocate;
using nearcode::tests::release;
using nearcode::tests::should_fail;

void* operator new(std::size_t bytes) {
  if (void* memory = allocate(bytes)) return memory;
  throw std::bad_alloc();
}

void* operator new(std::size_t bytes, std::align_val_t alignment) {
  void* memory = nullptr;
  if (posix_memalign(&memory, static_cast<std::size_t>(alignment), bytes) != 0) throw std::bad_alloc();
  return nearcode::tests::counted(memory);
}

// The standard library's other forms call the plain ones, but AddressSanitizer's do not.
void* operator new[](std::size_t bytes) { return operator new(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return allocate(bytes); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { release(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  release(memory);
}
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t /*bytes*/) noexcept { release(memory); }

// The linker's --wrap gives these their names.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

decltype(posix_memalign) __real_posix_memalign;
int __wrap_posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) {
  return should_fail() ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
}

decltype(mmap) __real_mmap;
void* __wrap_mmap(void* start, std::size_t bytes, int protection, int flags, int file, off_t offset) {
  if (file < 0 || !should_fail()) return __real_mmap(start, bytes, protection, flags, file, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}

#ifdef NEARCODE_TESTS_HAVE_CUDA
cudaError_t __real_cudaHostAlloc(void** memory, std::size_t bytes, unsigned flags);
cudaError_t __wrap_cudaHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  if (should_fail()) return cudaErrorMemoryAllocation;
  ++nearcode::tests::live;
  return nearcode::tests::pinned.take(memory, bytes, [&](void** fresh, std::size_t size) {
    return __real_cudaHostAlloc(fresh, size, flags);
  });
}

cudaError_t __wrap_cudaFreeHost(void* memory) {
  --nearcode::tests::live;
  return nearcode::tests::pinned.give_back(memory);
}
#endif
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

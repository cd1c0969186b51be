// The Hopper instructions that `cuda::ptx` lacks, and short forms of the barrier operations that it has.
#pragma once

#include <cstdint>
#include <cuda/ptx>

namespace nearcode::kernels::cuda::hopper {

using Barrier = std::uint64_t;

__device__ inline void wait(Barrier& barrier, unsigned parity) {
  while (!::cuda::ptx::mbarrier_try_wait_parity(&barrier, parity)) {
  }
}

/// For waits that may be long, so that the thread does not take issue slots from the warps beside it.
__device__ inline void sleep_until(Barrier& barrier, unsigned parity) {
  constexpr unsigned nanoseconds = 100'000;
  while (!::cuda::ptx::mbarrier_try_wait_parity(&barrier, parity, nanoseconds)) {
  }
}

__device__ inline void prefetch_bulk(const void* global, unsigned bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
}

__device__ inline void expect_bytes(Barrier& barrier, unsigned bytes) {
  namespace ptx = ::cuda::ptx;
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier, bytes);
}

__device__ inline void bulk_copy(void* shared, const void* global, unsigned bytes, Barrier& barrier) {
  ::cuda::ptx::cp_async_bulk(::cuda::ptx::space_cluster, ::cuda::ptx::space_global, shared, global, bytes,
                             &barrier);
}

/// For bytes that are not read again, which then push little else out of L2.
__device__ inline void bulk_copy_once(void* shared, const void* global, unsigned bytes, Barrier& barrier) {
  asm volatile(
      "{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy; "
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1], %2, [%3], policy;}" ::"r"(static_cast<unsigned>(__cvta_generic_to_shared(shared))),
      "l"(global), "r"(bytes), "r"(static_cast<unsigned>(__cvta_generic_to_shared(&barrier)))
      : "memory");
}

// Named barriers, which complete when `threads` have come. Barrier 0 is __syncthreads'.
__device__ inline void wait_at(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__device__ inline void arrive_at(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

template <int Count>
__device__ void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
__device__ void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

/// The low word of a matrix descriptor: a shared-memory address in units of 16 bytes.
__device__ inline unsigned matrix_address(const void* shared) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared) & 0x3ffffU) >> 4U;
}

/// A K-major matrix with the 128-byte swizzle and 1024 bytes between groups of eight rows.
__device__ inline std::uint64_t descriptor(unsigned address) {
  return std::uint64_t{1} << 62U | std::uint64_t{1024 / 16} << 32U | address;
}

// clang-format off
#define NEARCODE_8(kind, sums, i) kind(sums[(i)]), kind(sums[(i) + 1]), kind(sums[(i) + 2]), kind(sums[(i) + 3]), \
  kind(sums[(i) + 4]), kind(sums[(i) + 5]), kind(sums[(i) + 6]), kind(sums[(i) + 7])
#define NEARCODE_64(kind, sums) NEARCODE_8(kind, sums, 0), NEARCODE_8(kind, sums, 8), NEARCODE_8(kind, sums, 16), \
  NEARCODE_8(kind, sums, 24), NEARCODE_8(kind, sums, 32), NEARCODE_8(kind, sums, 40), NEARCODE_8(kind, sums, 48), \
  NEARCODE_8(kind, sums, 56)
#define NEARCODE_WGMMA(form, rest) \
  "{.reg .pred add; setp.ne.b32 add, %66, 0; wgmma.mma_async.sync.aligned." form " {" \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, " \
  "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, " \
  "%43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63" \
  "}, %64, %65, add" rest ";}"
// clang-format on

// Starts sums = (add ? sums : 0) + 64 queries x 128 rows over 32 bytes of each.
__device__ inline void multiply(float (&sums)[64], unsigned queries, unsigned rows, int add) {
  asm volatile(NEARCODE_WGMMA("m64n128k16.f32.f16.f16", ", 1, 1, 0, 0")
               : NEARCODE_64("+f", sums)
               : "l"(descriptor(queries)), "l"(descriptor(rows)), "r"(add));
}

__device__ inline void multiply(int (&sums)[64], unsigned queries, unsigned rows, int add) {
  asm volatile(NEARCODE_WGMMA("m64n128k32.s32.s8.s8", "")
               : NEARCODE_64("+r", sums)
               : "l"(descriptor(queries)), "l"(descriptor(rows)), "r"(add));
}

/// Counts the bits that are set in both.
__device__ inline void multiply_bits(int (&sums)[64], unsigned queries, unsigned rows, int add) {
  asm volatile(NEARCODE_WGMMA("m64n128k256.s32.b1.b1.and.popc", "")
               : NEARCODE_64("+r", sums)
               : "l"(descriptor(queries)), "l"(descriptor(rows)), "r"(add));
}

__device__ inline void multiply_tf32(float (&sums)[64], unsigned queries, unsigned rows, int add) {
  asm volatile(NEARCODE_WGMMA("m64n128k8.f32.tf32.tf32", ", 1, 1")
               : NEARCODE_64("+f", sums)
               : "l"(descriptor(queries)), "l"(descriptor(rows)), "r"(add));
}

__device__ inline void begin_multiplying() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void commit_multiplying() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// The sums are operands so that the compiler reads none of them early.
__device__ inline void finish_multiplying(float (&sums)[64]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : NEARCODE_64("+f", sums)::"memory");
}

__device__ inline void finish_multiplying(int (&sums)[64]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : NEARCODE_64("+r", sums)::"memory");
}

}  // namespace nearcode::kernels::cuda::hopper

#include "tests/cuda/launches.hpp"

#include <cuda_runtime_api.h>
#include <cxxabi.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <memory>
#include <span>
#include <string_view>

namespace nearcode::tests {
namespace {

struct Kernel {
  const char* symbol = nullptr;
  std::atomic<bool> was_launched = false;
};

/// By the address of the host's stub. It is filled before `main`.
std::map<const void*, Kernel>& kernels() {
  static std::map<const void*, Kernel> all;
  return all;
}

std::atomic<int> early_starts_in_cub = 0;

void record(const void* stub) {
  if (const auto found = kernels().find(stub); found != kernels().end()) found->second.was_launched = true;
}

}  // namespace

Launches launches() {
  Launches lists;
  lists.early_starts_in_cub = early_starts_in_cub;
  for (const auto& [stub, kernel] : kernels()) {
    const std::unique_ptr<char, decltype(&std::free)> name(
        abi::__cxa_demangle(kernel.symbol, nullptr, nullptr, nullptr), std::free);
    (kernel.was_launched ? lists.launched : lists.missed).emplace_back(name ? name.get() : kernel.symbol);
  }
  return lists;
}

}  // namespace nearcode::tests

// The linker's --wrap gives these their names. The first two are declared in the toolkit's crt/ headers.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

using Register = void(void**, const char*, char*, const char*, int, void*, void*, void*, void*, int*);
Register __real___cudaRegisterFunction;
void __wrap___cudaRegisterFunction(void** module, const char* stub, char* function, const char* symbol,
                                   int limit, void* thread, void* block, void* threads, void* blocks,
                                   int* warp) {
  if (std::string_view(symbol).starts_with("_ZN8nearcode")) nearcode::tests::kernels()[stub].symbol = symbol;
  __real___cudaRegisterFunction(module, stub, function, symbol, limit, thread, block, threads, blocks, warp);
}

/// A launch with <<< >>> calls it the first time.
cudaError_t __real___cudaGetKernel(cudaKernel_t* kernel, const void* stub);
cudaError_t __wrap___cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  nearcode::tests::record(stub);
  return __real___cudaGetKernel(kernel, stub);
}

decltype(cudaLaunchKernelExC) __real_cudaLaunchKernelExC;
cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* configuration, const void* stub,
                                       void** arguments) {
  nearcode::tests::record(stub);
  for (const cudaLaunchAttribute& attribute : std::span(configuration->attrs, configuration->numAttrs)) {
    if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization &&
        !nearcode::tests::kernels().contains(stub))
      ++nearcode::tests::early_starts_in_cub;
  }
  return __real_cudaLaunchKernelExC(configuration, stub, arguments);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "nearcode/error.hpp"

namespace nearcode::kernels::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that a later, sound call does not inherit it
  const std::string message = std::string("CUDA failed ") + action + ": " + cudaGetErrorString(status);
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw DeviceError(message);
}

}  // namespace nearcode::kernels::cuda

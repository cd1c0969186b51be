#include "tests/support/gpu.hpp"

#include <cuda_runtime_api.h>

#include <chrono>
#include <stdexcept>
#include <thread>

namespace nearcode::tests {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

DeviceMemory::DeviceMemory(const void* host, std::size_t bytes) : bytes_(bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  data_.reset(memory, cudaFree);
  copy_from(host);
}

void DeviceMemory::copy_from(const void* host) const {
  check(cudaMemcpy(data(), host, bytes_, cudaMemcpyHostToDevice));
  check(cudaStreamSynchronize(nullptr));  // a copy from pageable memory may return before it lands
}

void DeviceMemory::copy_to(void* host) const {
  check(cudaMemcpy(host, data(), bytes_, cudaMemcpyDeviceToHost));
}

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  stream_.reset(stream, cudaStreamDestroy);
}

void Stream::copy_late(const void* from, std::size_t bytes, void* to) const {
  const auto pause = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); };
  check(cudaLaunchHostFunc(get(), pause, nullptr));
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, get()));
}

}  // namespace nearcode::tests

#include "engine/cuda/cublas.hpp"

#include <cublas_v2.h>
#include <dlfcn.h>
#include <fmt/format.h>

namespace nearcode::engine::cuda {
namespace {

namespace gpu = kernels::cuda;

void* open_library() {
  const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) throw DeviceError(fmt::format("the cublas route needs cuBLAS: {}", dlerror()));
  return library;
}

/// Spelt out because the header overloads the name.
using Product = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                               const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                               const void*, void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);

}  // namespace

struct Cublas::Library {
  std::unique_ptr<void, int (*)(void*)> file{open_library(), dlclose};
  decltype(cublasGetStatusString)* describe = find<decltype(cublasGetStatusString)>("cublasGetStatusString");
  decltype(cublasCreate_v2)* create = find<decltype(cublasCreate_v2)>("cublasCreate_v2");
  decltype(cublasDestroy_v2)* destroy = find<decltype(cublasDestroy_v2)>("cublasDestroy_v2");
  decltype(cublasSetStream_v2)* set_stream = find<decltype(cublasSetStream_v2)>("cublasSetStream_v2");
  decltype(cublasSetWorkspace_v2)* set_workspace =
      find<decltype(cublasSetWorkspace_v2)>("cublasSetWorkspace_v2");
  Product* product = find<Product>("cublasGemmEx");
  cublasHandle_t handle = nullptr;

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = dlsym(file.get(), name);
    if (symbol == nullptr) throw DeviceError(fmt::format("cuBLAS lacks {}", name));
    return reinterpret_cast<Function*>(symbol);
  }

  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS)
      throw DeviceError(fmt::format("cuBLAS failed: {}", describe(status)));
  }
};

Cublas::Cublas() : library_(std::make_unique<Library>()) {
  library_->check(library_->create(&library_->handle));
}

Cublas::~Cublas() { library_->destroy(library_->handle); }

void Cublas::multiply(cudaStream_t stream, std::byte* workspace, const gpu::Slots& slots,
                      const gpu::PackedRows& rows, const gpu::Sweep& sweep, float* products) {
  const Library& library = *library_;
  library.check(library.set_stream(library.handle, stream));  // this resets the workspace, so it comes first
  library.check(library.set_workspace(library.handle, workspace, workspace_bytes));

  const int row_count = (sweep.end - sweep.begin) * gpu::tile_rows;
  const int pitch = static_cast<int>(rows.codes.vector_bytes()) / rows.codes.code_bytes();
  const int depth = rows.codes.steps() * gpu::step_bytes / rows.codes.code_bytes();
  const std::byte* first_row = rows.codes.slab(std::int64_t{sweep.begin} * gpu::tile_rows, 0);
  const float one = 1;
  const float zero = 0;
  // With float32 both to compute in and to write, every partial sum is float32, as the bound assumes.
  library.check(library.product(library.handle, CUBLAS_OP_T, CUBLAS_OP_N, row_count, slots.padded, depth,
                                &one, first_row, CUDA_R_16F, pitch, slots.codes.data, CUDA_R_16F, pitch,
                                &zero, products, CUDA_R_32F, row_count, CUBLAS_COMPUTE_32F,
                                CUBLAS_GEMM_DEFAULT));
}

}  // namespace nearcode::engine::cuda

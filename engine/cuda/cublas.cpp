#include "engine/cuda/cublas.hpp"

#include <cublas_v2.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <optional>

#include "kernels/pairs.hpp"

namespace nearcode::engine::cuda {
namespace {

namespace gpu = kernels::cuda;

void* open_library() {
  const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr)
    throw DeviceError(fmt::format("cuBLAS is needed for this, and cannot be loaded: {}", dlerror()));
  return library;
}

/// Spelt out because the header overloads the name.
using Product = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                               const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                               const void*, void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
using Products = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                const void*, const void*, cudaDataType, int, long long, const void*,
                                cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                                long long, int, cublasComputeType_t, cublasGemmAlgo_t);

/// Vectors as one of cuBLAS's column-major matrices.
struct Layout {
  bool has_vectors_in_columns;
  int pitch;
};

std::optional<Layout> layout_of(const Vectors& vectors) {
  const auto is_pitch = [](std::int64_t stride, std::int64_t least) {
    return stride >= least && stride <= INT32_MAX;
  };
  if (vectors.column_stride == 1 && is_pitch(vectors.row_stride, vectors.dimension))
    return Layout{true, static_cast<int>(vectors.row_stride)};
  if (vectors.row_stride == 1 && is_pitch(vectors.column_stride, vectors.rows))
    return Layout{false, static_cast<int>(vectors.column_stride)};
  return std::nullopt;
}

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
  Products* products = find<Products>("cublasGemmStridedBatchedEx");
  cublasHandle_t handle = nullptr;

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = dlsym(file.get(), name);
    if (symbol == nullptr) throw DeviceError(fmt::format("cuBLAS lacks {}", name));
    return reinterpret_cast<Function*>(symbol);
  }

  void use(cudaStream_t stream, std::span<std::byte> workspace) const {
    check(set_stream(handle, stream));  // this resets the workspace, so it comes first
    check(set_workspace(handle, workspace.data(), workspace.size()));
  }

  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS)
      throw DeviceError(fmt::format("cuBLAS failed: {}", describe(status)));
  }
};

bool Cublas::is_installed() {
  try {
    dlclose(open_library());
    return true;
  } catch (const DeviceError&) {
    return false;
  }
}

Cublas::Cublas() : library_(std::make_unique<Library>()) {
  library_->check(library_->create(&library_->handle));
}

Cublas::~Cublas() { library_->destroy(library_->handle); }

void Cublas::multiply(cudaStream_t stream, std::byte* workspace, const gpu::Slots& slots,
                      const gpu::PackedRows& rows, const gpu::Sweep& sweep, float* products) {
  const Library& library = *library_;
  library.use(stream, {workspace, workspace_bytes});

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

bool Cublas::can_read(const VectorSets& sets) { return layout_of(sets.first) && sets.stride >= 0; }

void Cublas::multiply(cudaStream_t stream, std::span<std::byte> workspace, const VectorSets& a,
                      const VectorSets& b, const kernels::Tile& tile, bool adds) {
  const Library& library = *library_;
  library.use(stream, workspace);
  static constexpr float floats[] = {0, 1};
  static constexpr double doubles[] = {0, 1};
  const bool is_float64 = tile.type == ElementType::float64;
  const auto scalar = [&](int value) {
    return is_float64 ? static_cast<const void*>(&doubles[value]) : &floats[value];
  };
  const cudaDataType type = is_float64 ? CUDA_R_64F : CUDA_R_32F;
  const cublasComputeType_t arithmetic = is_float64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;

  // Read by columns, the tile is b times a's transpose.
  const Layout of_a = layout_of(a.first).value();
  const Layout of_b = layout_of(b.first).value();
  const auto call = [&](auto* function, auto... rest) {
    library.check(function(library.handle, of_b.has_vectors_in_columns ? CUBLAS_OP_T : CUBLAS_OP_N,
                           of_a.has_vectors_in_columns ? CUBLAS_OP_N : CUBLAS_OP_T,
                           static_cast<int>(b.first.rows), static_cast<int>(a.first.rows),
                           static_cast<int>(a.first.dimension), scalar(1), b.first.data, type, of_b.pitch,
                           rest..., arithmetic, CUBLAS_GEMM_DEFAULT));
  };
  const void* kept = scalar(adds ? 1 : 0);
  const auto pitch = static_cast<int>(tile.row_pitch);
  if (a.count == 1)
    return call(library.product, a.first.data, type, of_a.pitch, kept, tile.data, type, pitch);
  call(library.products, b.stride, a.first.data, type, of_a.pitch, a.stride, kept, tile.data, type, pitch,
       tile.pair_pitch, static_cast<int>(a.count));
}

}  // namespace nearcode::engine::cuda

// The CUDA back end, as the rest of the engine sees it. A build without CUDA has absent.cpp in its place.
#pragma once

#include <memory>

#include "engine/backend.hpp"

namespace nearcode::engine::cuda {

/// Whether this process has paid for starting CUDA on a GPU. Asking does not start it.
bool is_started(int ordinal);

/// Throws DeviceError, with the reason, if there is no usable GPU.
int device_count();
DeviceInfo describe_device(int ordinal);

/// The same, remembered by the context. It starts CUDA on that GPU.
const DeviceInfo& describe_device(const Context& context, int ordinal);

std::unique_ptr<Backend> make_backend(const Context& context, int ordinal, const Vectors& rows,
                                      const IndexShape& shape, bool borrow);

/// For a GPU index of borrowed rows on that GPU, whose values the caller has changed to other acceptable
/// ones: queues the rounding of them anew. The frame and the order stay, so it is quick while the rows are
/// much alike.
void repack(const Context& context, Backend& backend);

/// The context's budget on a GPU.
MemoryPool& device_pool(const Context& context, int ordinal);

/// The context's pool of page-locked host memory, which copies to and from a GPU at full speed.
MemoryPool& pinned_pool(const Context& context, int ordinal);

/// Throws InvalidInput unless `data` is on the GPU that its view names.
void check_memory(const Context& context, const char* what, const void* data, Device memory);

/// Waits for the work on the context's stream.
void synchronize(const Context& context, int ordinal);

/// Copies vectors in any memory, with any strides, to dense rows on a GPU. Only a copy from the host waits.
void copy_to_device(const Context& context, const Vectors& from, void* dense_rows, int ordinal);

/// Queues a copy between any two memories.
void copy_bytes(const Context& context, const void* from, void* to, std::size_t bytes, int ordinal);
void fill_bytes(const Context& context, void* memory, int byte, std::size_t bytes, int ordinal);

// For a CPU index whose caller has data on a GPU. Both are ordered on the context's stream and wait.
void download(const Context& context, const Vectors& from, void* dense_host_rows);
void upload(const Context& context, const Results& from, const Results& to);

}  // namespace nearcode::engine::cuda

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

std::unique_ptr<Backend> make_backend(const Context& context, int ordinal, const Vectors& rows,
                                      const IndexShape& shape, bool borrow);

/// The context's pool of page-locked host memory, which copies to and from a GPU at full speed.
MemoryPool& pinned_pool(const Context& context, int ordinal);

/// Waits for the work on the context's stream.
void synchronize(const Context& context, int ordinal);

// For a CPU index whose caller has data on a GPU. Both are ordered on the context's stream and wait.
void download(const Context& context, const Vectors& from, void* dense_host_rows);
void upload(const Context& context, const Results& from, const Results& to);

}  // namespace nearcode::engine::cuda

// Chooses a device, and takes the calls that each kind of device has to the right one.
#pragma once

#include <memory>

#include "engine/backend.hpp"

namespace nearcode::engine {

/// The context's device if it names one; else the GPU that holds the caller's data (`memory`); else whichever
/// is sooner done. CUDA is not started unless the answer may be a GPU.
Device choose_device(const Context& context, Device memory, const Effort& effort);

/// On a GPU it starts CUDA.
DeviceInfo describe_device(const Context& context, Device device);

/// `shape` comes from `choose_route` for `device`. The rows of the CPU's are in host memory.
std::unique_ptr<Backend> make_backend(const Context& context, Device device, const Vectors& rows,
                                      const IndexShape& shape, bool borrow);

/// Refuses a view that says it is in a GPU's memory and is not, before a kernel reads it.
void check_memory(const Context& context, const char* what, const void* data, Device memory);

}  // namespace nearcode::engine

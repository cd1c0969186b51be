// Chooses a device for rows, and builds their back end there.
#pragma once

#include <memory>

#include "engine/backend.hpp"

namespace nearcode {

/// `memory` is the GPU that holds any of the caller's data, if one does.
Device choose_device(const Context& context, std::int64_t rows, std::int64_t dimension, Device memory,
                     const IndexOptions& options);

/// If the choice was free and the GPU fails, it is built on the CPU.
std::unique_ptr<engine::Backend> make_backend(const Context& context, const Vectors& rows, Device memory,
                                              const IndexOptions& options);

}  // namespace nearcode

// engine/lists.hpp on the CPU.
#pragma once

#include "engine/lists.hpp"

namespace nearcode::engine::cpu {

std::unique_ptr<Backend> make_list_backend(const Context& context, const Vectors& rows,
                                           const IndexShape& shape, bool borrow, const Partition& partition);
std::unique_ptr<Backend> make_list_backend(const Context& context, const CodedRows& rows,
                                           const IndexShape& shape, const Partition& partition);

}  // namespace nearcode::engine::cpu

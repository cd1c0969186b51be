// The header of NumPy's .npy format: a magic string, a version, a length, and a Python dictionary such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }.
#pragma once

#include <string>
#include <string_view>

#include "datasets/layout.hpp"

namespace nearcode::datasets {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

Layout read_npy_header(const InputFile& file);

/// Its length is the same for any shape, so it can be written again once the rows are counted.
std::string npy_header(Scalar scalar, std::int64_t rows, std::int64_t columns);

}  // namespace nearcode::datasets

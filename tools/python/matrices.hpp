#pragma once

#include <nanobind/nanobind.h>

namespace nearcode::python {

/// `pairwise` and `least_squares`.
void bind_matrices(nanobind::module_& module);

}  // namespace nearcode::python

#pragma once

#include <nanobind/nanobind.h>

namespace nearcode::python {

/// The readers and the writer of vector files.
void bind_files(nanobind::module_& module);

}  // namespace nearcode::python

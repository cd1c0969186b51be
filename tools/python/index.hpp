#pragma once

#include <nanobind/nanobind.h>

namespace nearcode::python {

void bind_index(nanobind::module_& module);

}  // namespace nearcode::python

#pragma once

#include <nanobind/nanobind.h>

namespace nearcode::python {

void bind_codecs(nanobind::module_& module);

}  // namespace nearcode::python

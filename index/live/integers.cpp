#include "index/live/integers.hpp"

#include <fmt/format.h>

#include "engine/devices.hpp"
#include "engine/site.hpp"
#include "index/checks.hpp"

namespace nearcode::live {

void check_integers(const Context& context, const char* what, const Integers& values) {
  if (values.size < 0 || values.size > max_rows)
    throw InvalidInput(fmt::format("there are {} {}; expected 0 to {}", values.size, what, max_rows));
  if (values.size == 0) return;
  checks::pointer(what, values.data, sizeof *values.data);
  engine::check_memory(context, what, values.data, values.device);
}

HostIntegers::HostIntegers(const Context& context, const char* what, const Integers& values) {
  check_integers(context, what, values);
  values_ = {values.data, static_cast<std::size_t>(values.size)};
  if (!values.device.is_cuda() || values.size == 0) return;
  copy_ = engine::Site(context, values.device).download(values.data, values.size);
  values_ = copy_;
}

}  // namespace nearcode::live

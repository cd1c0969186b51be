#include "index/live/integers.hpp"

#include <fmt/format.h>

#include "engine/segments.hpp"
#include "index/checks.hpp"

namespace nearcode::live {

void check_integers(const char* what, const Integers& values) {
  if (values.size < 0 || values.size > max_rows)
    throw InvalidInput(fmt::format("there are {} {}; expected 0 to {}", values.size, what, max_rows));
  if (values.size == 0) return;
  checks::vectors(what, {values.data, ElementType::float64, values.size, 1});
  engine::check_memory(what, values.data, values.device);
}

HostIntegers::HostIntegers(const Context& context, const char* what, const Integers& values) {
  check_integers(what, values);
  values_ = {values.data, static_cast<std::size_t>(values.size)};
  if (!values.device.is_cuda() || values.size == 0) return;
  copy_.resize(values.size);
  engine::Site(context, Device::cpu())
      .copy(values.data, values.device, copy_.data(), Device::cpu(), values.size);
  values_ = copy_;
}

}  // namespace nearcode::live

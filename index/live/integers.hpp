// The caller's ids and labels.
#pragma once

#include <span>
#include <vector>

#include "nearcode/index.hpp"

namespace nearcode::live {

/// `what` names them in errors.
void check_integers(const Context& context, const char* what, const Integers& values);

/// Checked, and downloaded if they are on a GPU.
class HostIntegers {
 public:
  HostIntegers(const Context& context, const char* what, const Integers& values);
  HostIntegers(const HostIntegers&) = delete;
  HostIntegers& operator=(const HostIntegers&) = delete;

  [[nodiscard]] std::span<const std::int64_t> values() const { return values_; }

 private:
  std::vector<std::int64_t> copy_;
  std::span<const std::int64_t> values_;
};

}  // namespace nearcode::live

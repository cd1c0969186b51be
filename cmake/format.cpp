// The part of fmt that is not templates, compiled once. Debian has no static fmt, a wheel cannot count on the
// shared one, and the header-only form costs three seconds in every file that formats a message.
#include <fmt/format-inl.h>

// Templates that <fmt/format.h> declares and leaves to the library.
namespace fmt::detail {
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
}  // namespace fmt::detail

#pragma once

#include <stdexcept>

#define NEARCODE_API __attribute__((visibility("default")))

namespace nearcode {

/// The base of every error that nearcode raises. A call that throws leaves the index unchanged.
struct NEARCODE_API Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An argument or a value in the data is wrong. The message names it and says what was expected.
struct NEARCODE_API InvalidInput : Error {
  using Error::Error;
};

/// The memory budget or the device is too small. The message says how much is needed.
struct NEARCODE_API OutOfMemory : Error {
  using Error::Error;
};

/// A GPU that was asked for cannot be used, or failed.
struct NEARCODE_API DeviceError : Error {
  using Error::Error;
};

/// The context's `should_stop` returned true.
struct NEARCODE_API Cancelled : Error {
  using Error::Error;
};

}  // namespace nearcode

// A caller's arrays in the memory of either device. They live as long as their Placement.
#pragma once

#include <vector>

#include "engine/copy.hpp"
#include "engine/site.hpp"

namespace nearcode::tests {

class Placement {
 public:
  Placement(const Context& context, Device memory) : site_(context, memory) {}

  [[nodiscard]] Device device() const { return site_.device(); }

  /// Not initialised.
  template <class T>
  T* room(std::int64_t count) {
    arrays_.push_back(site_.array<std::byte>(count * std::int64_t{sizeof(T)}, "a test"));
    return reinterpret_cast<T*>(arrays_.back().data());
  }

  template <class T>
  T* copy(const T* host, std::int64_t count) {
    T* placed = room<T>(count);
    if (count > 0) site_.copy(host, Device::cpu(), placed, device(), count);
    return placed;
  }

  /// Copies dense `storage`, and returns the same view of the copy as `view` is of it.
  Vectors copy(const Vectors& storage, Vectors view) {
    const auto* start = static_cast<const std::byte*>(storage.data);
    view.data = copy(start, static_cast<std::int64_t>(engine::dense_bytes(storage))) +
                (static_cast<const std::byte*>(view.data) - start);
    view.device = device();
    return view;
  }
  Vectors copy(const Vectors& dense) { return copy(dense, dense); }

  template <class T>
  [[nodiscard]] std::vector<T> fetch(const T* placed, std::int64_t count) const {
    return site_.download(placed, count);
  }

 private:
  engine::Site site_;
  std::vector<engine::Array<std::byte>> arrays_;
};

}  // namespace nearcode::tests

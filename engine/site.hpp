// The device that a job runs on, with its memory: what lets training and codecs be written once for both.
#pragma once

#include <vector>

#include "engine/memory.hpp"
#include "engine/thread_pool.hpp"
#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode::engine {

/// Whether the kernels of `device` work on `memory` where it is.
inline bool is_local(Device memory, Device device) {
  return memory.is_cuda() ? memory == device : !device.is_cuda();
}

/// An array in a site's memory, not initialised.
template <class T>
class Array {
 public:
  Array() = default;
  Array(Block block, std::int64_t size) : block_(std::move(block)), size_(size) {}

  [[nodiscard]] T* data() const { return block_.data<T>(); }
  [[nodiscard]] std::int64_t size() const { return size_; }

 private:
  Block block_;
  std::int64_t size_ = 0;
};

/// Work on a GPU is ordered on the context's stream, and may still be running when a call here returns.
class Site {
 public:
  /// `device` is the CPU or a GPU.
  Site(const Context& context, Device device);

  /// Its device is the site's, so whatever it is passed to runs here too.
  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] Device device() const { return context_.device(); }
  [[nodiscard]] bool holds(Device memory) const { return is_local(memory, device()); }

  /// The host's, whatever the device.
  [[nodiscard]] ThreadPool& threads() const;

  /// The pool that the budget covers.
  [[nodiscard]] MemoryPool& scratch_pool() const;

  /// Host memory outside the budget. A GPU's is page-locked, so its kernels can read and write it.
  [[nodiscard]] MemoryPool& staging_pool() const;

  /// On a GPU it counts against the budget. Throws OutOfMemory, naming `purpose`.
  template <class T>
  [[nodiscard]] Array<T> array(std::int64_t size, const char* purpose) const {
    return {memory_->await_and_allocate(static_cast<std::size_t>(size) * sizeof(T), purpose), size};
  }

  /// The bytes of the budget that no index or array holds. On the CPU that of scratch, or 256 MiB if it has
  /// none.
  [[nodiscard]] std::size_t room() const;

  /// Copies vectors in any memory, with any strides, to dense rows here, and returns the view of those.
  Vectors bring(const Vectors& from, void* to) const;

  /// Copies an array between any two of the host and GPUs. One to or from the host is complete on return.
  template <class T>
  void copy(const T* from, Device from_memory, T* to, Device to_memory, std::int64_t size) const {
    copy_bytes(from, from_memory, to, to_memory, static_cast<std::size_t>(size) * sizeof(T));
  }

  /// The same for results of one shape and type.
  void copy(const Results& from, const Results& to) const;

  /// A new array here, with values from any memory.
  template <class T>
  [[nodiscard]] Array<T> copy_of(const T* from, Device memory, std::int64_t size, const char* purpose) const {
    Array<T> to = array<T>(size, purpose);
    copy(from, memory, to.data(), device(), size);
    return to;
  }

  template <class T>
  [[nodiscard]] std::vector<T> download(const T* from, std::int64_t size) const {
    std::vector<T> values(size);
    copy(from, device(), values.data(), Device::cpu(), size);
    return values;
  }

  template <class T>
  void upload(const std::vector<T>& values, T* to) const {
    copy(values.data(), Device::cpu(), to, device(), std::ssize(values));
  }

  void fill_bytes(void* memory, int byte, std::size_t bytes) const;

  void wait() const;

  /// Waits when it goes out of scope. Declare one after the arrays that queued kernels use.
  class Guard {
   public:
    explicit Guard(const Site& site) : site_(site) {}
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard();

   private:
    const Site& site_;
  };

 private:
  void copy_bytes(const void* from, Device from_memory, void* to, Device to_memory, std::size_t bytes) const;

  Context context_;
  MemoryPool* memory_;
};

/// Where `memory` can be read without moving it.
inline Site home_of(const Context& context, Device memory) {
  return {context, memory.is_cuda() ? memory : Device::cpu()};
}

}  // namespace nearcode::engine

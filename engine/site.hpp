// The device that a job runs on, with its memory: what lets training and codecs be written once for both.
#pragma once

#include "engine/memory.hpp"
#include "engine/plan.hpp"
#include "nearcode/context.hpp"
#include "nearcode/views.hpp"

namespace nearcode::engine {

/// The context's device if it names one; else the GPU that holds the caller's data (`memory`); else whichever
/// is sooner done. CUDA is not started unless the answer may be a GPU.
Device choose_device(const Context& context, Device memory, const Effort& effort);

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

}  // namespace nearcode::engine

// Memory under a budget: long-lived blocks for indexes, and scratch that searches borrow and give back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "engine/per_process.hpp"
#include "kernels/portable.hpp"
#include "nearcode/context.hpp"

namespace nearcode::engine {

class MemoryPool;
struct Ledger;

/// Owns memory of a pool, aligned to 256 bytes and not initialised.
class Block {
 public:
  Block() = default;
  Block(Block&& other) noexcept { swap(other); }
  Block& operator=(Block other) noexcept {
    swap(other);
    return *this;
  }
  ~Block();

  template <class T = std::byte>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(data_);
  }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  friend class MemoryPool;
  void swap(Block& other) noexcept;

  std::shared_ptr<MemoryPool> pool_;
  Ledger* ledger_ = nullptr;  ///< that of the process that took it
  void* data_ = nullptr;
  std::size_t size_ = 0;
  bool is_scratch_ = false;
};

/// A forked child starts with the whole budget: what its parent held, its other threads' loans included, no
/// longer counts.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  static constexpr std::size_t unlimited = SIZE_MAX;

  /// `place` names the memory in errors. Where the allocator is slow, `recycles` keeps modest blocks that are
  /// dropped, for the next of about their size.
  MemoryPool(std::shared_ptr<Allocator> allocator, int ordinal, std::size_t budget, std::string place,
             bool recycles = false);
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool();

  /// A block to keep. Throws OutOfMemory if there is no room now. No kernel may be using it when it is
  /// dropped.
  Block allocate(std::size_t bytes, const char* purpose);

  /// The same, but it waits for searches that hold the room, ahead of new ones. The thread must hold no
  /// scratch of this pool, nor a lock that a search may need.
  Block await_and_allocate(std::size_t bytes, const char* purpose);

  /// Scratch of `wanted` bytes or more if the budget allows, else of what is left divided by `sharers`, and
  /// never under `least`. It is kept for the next search when dropped. If other searches hold the room it
  /// waits for them, so a thread borrows from a limited pool only once at a time. An unlimited one never
  /// waits.
  Block borrow(std::size_t least, std::size_t wanted, int sharers = 1);

  /// Throws OutOfMemory, saying how much is needed in all, unless `bytes` more can fit in the budget.
  void require(std::size_t bytes, const char* purpose);

  struct Usage {
    std::size_t budget;
    std::size_t kept;  ///< by `allocate`
    std::size_t lent;  ///< by `borrow`
  };
  [[nodiscard]] Usage usage() const;

  [[nodiscard]] std::size_t peak() const;

 private:
  friend class Block;

  // These need the ledger's lock.
  Block keep(Ledger& ledger, std::size_t bytes, const char* purpose);
  Block take(Ledger& ledger, std::size_t bytes, bool is_scratch);
  Block reuse(Ledger& ledger, std::size_t least, std::size_t most, bool is_scratch);
  Block wrap(Ledger& ledger, void* data, std::size_t size, bool is_scratch);
  void make_room_to_recycle(Ledger& ledger, std::size_t bytes) noexcept;
  void release_idle(Ledger& ledger) noexcept;
  [[noreturn]] void refuse(const Ledger& ledger, std::size_t bytes, const char* purpose) const;

  void give_back(const Block& block) noexcept;

  const std::shared_ptr<Allocator> allocator_;
  const int ordinal_;
  const std::size_t budget_;
  const std::string place_;
  const bool recycles_;
  mutable PerProcess<Ledger> ledger_;
};

std::shared_ptr<Allocator> host_allocator();

/// Cuts a block into aligned arrays. Without a block it only adds up their sizes, so that one function can
/// both measure a layout and make it.
class Carver {
 public:
  explicit Carver(std::byte* base = nullptr) : base_(base) {}

  template <class T>
  T* take(std::int64_t count) {
    const std::size_t first = used_;
    used_ += round_up(static_cast<std::size_t>(count) * sizeof(T), std::size_t{256});
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + first);
  }

  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  std::byte* base_;
  std::size_t used_ = 0;
};

/// The largest count up to `most` for which the rising function `bytes_for` is within `room`; 0 if none is.
template <class Function>
std::int64_t most_that_fit(std::int64_t most, std::size_t room, Function bytes_for) {
  if (bytes_for(most) <= room) return most;
  std::int64_t fits = 0;
  while (most - fits > 1) {
    const std::int64_t middle = fits + (most - fits) / 2;
    (bytes_for(middle) <= room ? fits : most) = middle;
  }
  return fits;
}

}  // namespace nearcode::engine

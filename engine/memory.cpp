#include "engine/memory.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace nearcode::engine {
namespace {

class HostAllocator final : public Allocator {
 public:
  void* allocate(std::size_t bytes, int /*ordinal*/) override {
    // Huge pages spare a large index most of its page faults and TLB misses.
    constexpr std::size_t huge_page = 2U << 20U;
    const bool is_large = bytes >= 2 * huge_page;
    void* memory = nullptr;
    if (posix_memalign(&memory, is_large ? huge_page : 256, bytes) != 0) return nullptr;
    if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
  }

  void release(void* memory, std::size_t /*bytes*/, int /*ordinal*/) noexcept override { std::free(memory); }
};

std::string in_words(std::size_t bytes) {
  return fmt::format("{} bytes ({:.1f} MiB)", bytes, static_cast<double>(bytes) / (1U << 20U));
}

}  // namespace

std::shared_ptr<Allocator> host_allocator() { return std::make_shared<HostAllocator>(); }

Block::~Block() {
  if (data_ != nullptr) pool_->give_back(*this);
}

void Block::swap(Block& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(is_scratch_, other.is_scratch_);
}

MemoryPool::MemoryPool(std::shared_ptr<Allocator> allocator, int ordinal, std::size_t budget,
                       std::string place)
    : allocator_(std::move(allocator)), ordinal_(ordinal), budget_(budget), place_(std::move(place)) {}

MemoryPool::~MemoryPool() { release_idle(); }

Block MemoryPool::allocate(std::size_t bytes, const char* purpose) {
  if (bytes == 0) return {};
  const std::lock_guard lock(mutex_);
  Block block = bytes <= budget_ - kept_bytes_ - lent_bytes_ ? take(bytes, false) : Block();
  if (block.data() == nullptr) refuse(bytes, purpose);
  return block;
}

Block MemoryPool::borrow(std::size_t least, std::size_t wanted, int sharers) {
  least = std::max<std::size_t>(least, 1);
  std::unique_lock lock(mutex_);
  for (;; returned_.wait(lock)) {
    if (least > budget_ - kept_bytes_) refuse(least, "a search");
    const std::size_t room = budget_ - kept_bytes_ - lent_bytes_;
    if (least > room) continue;
    const std::size_t share = std::min(room, (budget_ - kept_bytes_) / static_cast<std::size_t>(sharers));
    std::size_t bytes = std::max(least, std::min(wanted, share));

    const auto fit = std::ranges::lower_bound(idle_, bytes, {}, &Idle::size);
    if (fit != idle_.end()) {
      const Idle found = *fit;
      idle_.erase(fit);
      idle_bytes_ -= found.size;
      return wrap(found.data, found.size, true);
    }
    release_idle();  // all too small: this one takes their place
    for (;; bytes = std::max(least, bytes / 2)) {
      Block block = take(bytes, true);
      if (block.data() != nullptr) return block;
      if (bytes == least) break;
    }
    if (lent_bytes_ == 0) refuse(least, "a search");
  }
}

void MemoryPool::require(std::size_t bytes, const char* purpose) {
  const std::lock_guard lock(mutex_);
  if (bytes > budget_ - kept_bytes_) refuse(bytes, purpose);
}

MemoryPool::Usage MemoryPool::usage() const {
  const std::lock_guard lock(mutex_);
  return {budget_, kept_bytes_, lent_bytes_};
}

std::size_t MemoryPool::peak() const {
  const std::lock_guard lock(mutex_);
  return peak_;
}

Block MemoryPool::take(std::size_t bytes, bool is_scratch) {
  if (bytes > budget_ - kept_bytes_ - lent_bytes_ - idle_bytes_) release_idle();
  void* data = allocator_->allocate(bytes, ordinal_);
  if (data == nullptr && !idle_.empty()) {
    release_idle();
    data = allocator_->allocate(bytes, ordinal_);
  }
  return data == nullptr ? Block() : wrap(data, bytes, is_scratch);
}

Block MemoryPool::wrap(void* data, std::size_t size, bool is_scratch) {
  (is_scratch ? lent_bytes_ : kept_bytes_) += size;
  peak_ = std::max(peak_, kept_bytes_ + lent_bytes_ + idle_bytes_);
  Block block;
  block.pool_ = shared_from_this();
  block.data_ = data;
  block.size_ = size;
  block.is_scratch_ = is_scratch;
  return block;
}

void MemoryPool::give_back(const Block& block) noexcept {
  const std::lock_guard lock(mutex_);
  if (block.is_scratch_) {
    lent_bytes_ -= block.size_;
    idle_bytes_ += block.size_;
    idle_.insert(std::ranges::lower_bound(idle_, block.size_, {}, &Idle::size), {block.data_, block.size_});
  } else {
    kept_bytes_ -= block.size_;
    allocator_->release(block.data_, block.size_, ordinal_);
  }
  returned_.notify_all();
}

void MemoryPool::release_idle() noexcept {
  for (const Idle& idle : idle_) allocator_->release(idle.data, idle.size, ordinal_);
  idle_.clear();
  idle_bytes_ = 0;
}

void MemoryPool::refuse(std::size_t bytes, const char* purpose) const {
  const std::size_t in_use = kept_bytes_ + (bytes > budget_ - kept_bytes_ ? 0 : lent_bytes_);
  if (bytes > budget_ - in_use) {
    throw OutOfMemory(
        fmt::format("the memory budget of {} is too small: {} needs {} of {}, {} with what is in use",
                    in_words(budget_), purpose, in_words(bytes), place_, in_words(in_use + bytes)));
  }
  throw OutOfMemory(fmt::format("{} needs {} of {}, which is not free", purpose, in_words(bytes), place_));
}

}  // namespace nearcode::engine

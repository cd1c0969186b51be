#include "engine/memory.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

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

/// Dropped blocks are kept up to this, in bytes and in number. The one dropped longest ago goes first.
constexpr std::size_t most_recycled_bytes = 256U << 20U;
constexpr std::size_t most_recycled_blocks = 64;

std::string in_words(std::size_t bytes) {
  return fmt::format("{} bytes ({:.1f} MiB)", bytes, static_cast<double>(bytes) / (1U << 20U));
}

}  // namespace

/// A pool's accounts, in bytes. Kept, lent and idle memory together stay within the budget.
struct Ledger {
  struct Idle {
    void* data;
    std::size_t size;
    bool was_scratch;
    std::uint64_t dropped_at;
  };

  /// Before a block is handed out, so that giving it back cannot fail.
  void reserve_places() { idle_blocks.reserve(idle_blocks.size() + loans + 1 + most_recycled_blocks); }

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Idle> idle_blocks;  ///< by rising size, with places for the recycled and for each loan
  std::size_t loans = 0;
  std::size_t kept = 0;
  std::size_t lent = 0;
  std::size_t idle = 0;
  std::size_t peak = 0;
  std::uint64_t drops = 0;
  int awaiting = 0;  ///< allocations that wait for loans to end
};

std::shared_ptr<Allocator> host_allocator() { return std::make_shared<HostAllocator>(); }

Block::~Block() {
  if (data_ != nullptr) pool_->give_back(*this);
}

void Block::swap(Block& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(ledger_, other.ledger_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(is_scratch_, other.is_scratch_);
}

MemoryPool::MemoryPool(std::shared_ptr<Allocator> allocator, int ordinal, std::size_t budget,
                       std::string place, bool recycles)
    : allocator_(std::move(allocator)),
      ordinal_(ordinal),
      budget_(budget),
      place_(std::move(place)),
      recycles_(recycles) {}

MemoryPool::~MemoryPool() {
  if (Ledger* ledger = ledger_.find()) release_idle(*ledger);
}

Block MemoryPool::allocate(std::size_t bytes, const char* purpose) {
  Ledger& ledger = ledger_.get();
  const std::lock_guard lock(ledger.mutex);
  return keep(ledger, bytes, purpose);
}

Block MemoryPool::await_and_allocate(std::size_t bytes, const char* purpose) {
  Ledger& ledger = ledger_.get();
  std::unique_lock lock(ledger.mutex);
  ++ledger.awaiting;
  ledger.changed.wait(lock, [&] {
    const bool can_never_fit = bytes > budget_ - ledger.kept;
    return can_never_fit || bytes <= budget_ - ledger.kept - ledger.lent;
  });
  --ledger.awaiting;
  ledger.changed.notify_all();
  return keep(ledger, bytes, purpose);
}

Block MemoryPool::borrow(std::size_t least, std::size_t wanted, int sharers) {
  least = std::max<std::size_t>(least, 1);
  Ledger& ledger = ledger_.get();
  std::unique_lock lock(ledger.mutex);
  for (;; ledger.changed.wait(lock)) {
    const std::size_t for_searches = budget_ - ledger.kept;
    if (least > for_searches) refuse(ledger, least, "a search");
    const std::size_t room = for_searches - ledger.lent;
    if (least > room || ledger.awaiting > 0) continue;
    const std::size_t share = std::min(room, for_searches / static_cast<std::size_t>(sharers));
    std::size_t bytes = std::max(least, std::min(wanted, share));

    if (Block block = reuse(ledger, bytes, SIZE_MAX, true); block.data() != nullptr) return block;
    release_idle(ledger);  // all too small: this one takes their place
    for (;; bytes = std::max(least, bytes / 2)) {
      Block block = take(ledger, bytes, true);
      if (block.data() != nullptr) return block;
      if (bytes == least) break;
    }
    // The loans of an unlimited pool may be this thread's own.
    if (ledger.loans == 0 || budget_ == unlimited) refuse(ledger, least, "a search");
  }
}

void MemoryPool::require(std::size_t bytes, const char* purpose) {
  Ledger& ledger = ledger_.get();
  const std::lock_guard lock(ledger.mutex);
  if (bytes > budget_ - ledger.kept) refuse(ledger, bytes, purpose);
}

MemoryPool::Usage MemoryPool::usage() const {
  Ledger& ledger = ledger_.get();
  const std::lock_guard lock(ledger.mutex);
  return {budget_, ledger.kept, ledger.lent};
}

std::size_t MemoryPool::peak() const {
  Ledger& ledger = ledger_.get();
  const std::lock_guard lock(ledger.mutex);
  return ledger.peak;
}

Block MemoryPool::keep(Ledger& ledger, std::size_t bytes, const char* purpose) {
  if (bytes == 0) return {};
  if (recycles_) {
    if (Block block = reuse(ledger, bytes, bytes + bytes / 4, false); block.data() != nullptr) return block;
    // Four sizes to an octave let an array that keeps growing find its last block, if the budget is ample.
    if (bytes <= std::min(most_recycled_bytes / 2, (budget_ - ledger.kept - ledger.lent) / 64))
      bytes = round_up(bytes, std::max<std::size_t>(1, std::bit_floor(bytes) / 4));
  }
  Block block = bytes <= budget_ - ledger.kept - ledger.lent ? take(ledger, bytes, false) : Block();
  if (block.data() == nullptr) refuse(ledger, bytes, purpose);
  return block;
}

Block MemoryPool::reuse(Ledger& ledger, std::size_t least, std::size_t most, bool is_scratch) {
  const auto fit = std::ranges::lower_bound(ledger.idle_blocks, least, {}, &Ledger::Idle::size);
  if (fit == ledger.idle_blocks.end() || fit->size > most) return {};
  const Ledger::Idle found = *fit;
  const auto place = fit - ledger.idle_blocks.begin();
  ledger.reserve_places();
  ledger.idle_blocks.erase(ledger.idle_blocks.begin() + place);
  ledger.idle -= found.size;
  return wrap(ledger, found.data, found.size, is_scratch);
}

Block MemoryPool::take(Ledger& ledger, std::size_t bytes, bool is_scratch) {
  ledger.reserve_places();
  if (bytes > budget_ - ledger.kept - ledger.lent - ledger.idle) release_idle(ledger);
  void* data = allocator_->allocate(bytes, ordinal_);
  if (data == nullptr && !ledger.idle_blocks.empty()) {
    release_idle(ledger);
    data = allocator_->allocate(bytes, ordinal_);
  }
  return data == nullptr ? Block() : wrap(ledger, data, bytes, is_scratch);
}

Block MemoryPool::wrap(Ledger& ledger, void* data, std::size_t size, bool is_scratch) {
  (is_scratch ? ledger.lent : ledger.kept) += size;
  if (is_scratch) ++ledger.loans;
  ledger.peak = std::max(ledger.peak, ledger.kept + ledger.lent + ledger.idle);
  Block block;
  block.pool_ = shared_from_this();
  block.ledger_ = &ledger;
  block.data_ = data;
  block.size_ = size;
  block.is_scratch_ = is_scratch;
  return block;
}

void MemoryPool::give_back(const Block& block) noexcept {
  if (block.ledger_ != ledger_.find()) return allocator_->release(block.data_, block.size_, ordinal_);
  Ledger& ledger = *block.ledger_;
  const std::lock_guard lock(ledger.mutex);
  if (block.is_scratch_) --ledger.loans;
  (block.is_scratch_ ? ledger.lent : ledger.kept) -= block.size_;
  if (block.is_scratch_ || (recycles_ && block.size_ <= most_recycled_bytes)) {
    if (!block.is_scratch_) make_room_to_recycle(ledger, block.size_);
    ledger.idle += block.size_;
    const auto place = std::ranges::lower_bound(ledger.idle_blocks, block.size_, {}, &Ledger::Idle::size);
    ledger.idle_blocks.insert(place, {block.data_, block.size_, block.is_scratch_, ++ledger.drops});
  } else {
    allocator_->release(block.data_, block.size_, ordinal_);
  }
  ledger.changed.notify_all();
}

void MemoryPool::make_room_to_recycle(Ledger& ledger, std::size_t bytes) noexcept {
  for (;;) {
    std::size_t total = bytes;
    std::size_t count = 1;
    auto oldest = ledger.idle_blocks.end();
    for (auto idle = ledger.idle_blocks.begin(); idle != ledger.idle_blocks.end(); ++idle) {
      if (idle->was_scratch) continue;
      total += idle->size;
      if (++count == 2 || idle->dropped_at < oldest->dropped_at) oldest = idle;
    }
    if (total <= most_recycled_bytes && count <= most_recycled_blocks) return;
    allocator_->release(oldest->data, oldest->size, ordinal_);
    ledger.idle -= oldest->size;
    ledger.idle_blocks.erase(oldest);
  }
}

void MemoryPool::release_idle(Ledger& ledger) noexcept {
  for (const Ledger::Idle& idle : ledger.idle_blocks) allocator_->release(idle.data, idle.size, ordinal_);
  ledger.idle_blocks.clear();
  ledger.idle = 0;
}

void MemoryPool::refuse(const Ledger& ledger, std::size_t bytes, const char* purpose) const {
  const std::size_t in_use = ledger.kept + (bytes > budget_ - ledger.kept ? 0 : ledger.lent);
  if (bytes > budget_ - in_use) {
    throw OutOfMemory(
        fmt::format("the memory budget of {} is too small: {} needs {} of {}, {} with what is in use",
                    in_words(budget_), purpose, in_words(bytes), place_, in_words(in_use + bytes)));
  }
  throw OutOfMemory(fmt::format("{} needs {} of {}, which is not free", purpose, in_words(bytes), place_));
}

}  // namespace nearcode::engine

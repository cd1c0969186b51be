// What a query keeps while rows go by: the candidates of a screen, and the nearest of the rows verified.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <thread>

#include "kernels/bound.hpp"

namespace nearcode::kernels::cpu {

/// Guards a few stores at a time, which is less work than a mutex would be.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

struct HigherUpper {
  bool operator()(const Candidate& left, const Candidate& right) const { return left.upper > right.upper; }
};

/// The rows whose upper end is above a query's threshold. When it overflows the threshold rises until half
/// of them are left, so it keeps the best, and `is_proven` alone decides whether they are enough.
struct alignas(64) Shortlist {
  Candidate* candidates;
  std::int64_t capacity;
  float threshold;
  std::int64_t size = 0;
  bool has_overflowed = false;
  SpinLock lock = {};

  void raise(float least) { threshold = std::max(threshold, least); }

  void add(Candidate candidate) {
    if (size == capacity) halve();
    candidates[size++] = candidate;
  }

 private:
  [[gnu::noinline]] void halve() {
    has_overflowed = true;
    size = capacity / 2;
    std::nth_element(candidates, candidates + size, candidates + capacity, HigherUpper());
    raise(candidates[size].upper);
  }
};

/// The k nearest of the rows offered, in any order, at constant cost a row on average.
class Nearest {
 public:
  /// The entries of storage that it needs.
  static std::int64_t room(std::int64_t k) { return k + k / 2 + 1; }

  /// Rows with a key above `bar` are known to lose.
  Nearest(Neighbor* storage, std::int64_t k, double bar) : storage_(storage), k_(k), last_{bar, INT32_MAX} {}

  /// At least the k-th best key, and just that after `tighten` once k rows are held.
  [[nodiscard]] double bar() const { return last_.key; }

  void offer(Neighbor neighbor) {
    if (!(neighbor < last_)) return;
    storage_[size_++] = neighbor;
    if (size_ == room(k_)) tighten();
  }

  void tighten() {
    if (size_ < k_) return;
    if (k_ == 1) {
      storage_[0] = *std::min_element(storage_, storage_ + size_);
    } else {
      std::nth_element(storage_, storage_ + k_ - 1, storage_ + size_);
    }
    size_ = k_;
    last_ = storage_[k_ - 1];
  }

  /// The nearest first; fewer than k if fewer were offered within the first bar.
  std::span<const Neighbor> sorted() {
    if (size_ > k_) tighten();
    std::sort(storage_, storage_ + size_);
    return {storage_, static_cast<std::size_t>(size_)};
  }

 private:
  Neighbor* storage_;
  std::int64_t k_;
  std::int64_t size_ = 0;
  Neighbor last_;
};

}  // namespace nearcode::kernels::cpu

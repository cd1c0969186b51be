// An index at one moment, and the pointer to the present one. A snapshot never changes once it is published:
// an update builds the next one aside, sharing the segments that it leaves alone.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "index/live/segment.hpp"

namespace nearcode::live {

struct Snapshot {
  std::int64_t dimension = 0;
  IndexOptions options = {};
  Device device = Device::cpu();
  bool may_move = false;                    ///< the device is chosen anew whenever all the rows are rebuilt
  ElementType type = ElementType::float32;  ///< holds the values of every segment
  bool has_labels = false;
  std::int64_t highest_id = -1;
  std::shared_ptr<const std::vector<std::string>> label_names = {};
  std::vector<Segment> segments = {};  ///< at least one, the last built last; no id is live in two

  // Of an approximate index.
  static constexpr std::int64_t tuned = -1;
  std::shared_ptr<const lists::Quantizer> quantizer = {};
  Tuning tuning = {};
  std::int64_t measured_rows = 0;  ///< its size when its defaults were chosen on its own rows, or `tuned`

  [[nodiscard]] bool has_codes() const { return quantizer && quantizer->codec(); }
  [[nodiscard]] bool keeps_rows() const { return !has_codes() || options.keep_rows; }
  [[nodiscard]] bool can_rerank() const { return has_codes() && options.keep_rows; }

  /// The site that can read the segments' rows.
  [[nodiscard]] Device home_of_rows() const { return has_codes() ? Device::cpu() : device; }

  [[nodiscard]] std::int64_t size() const {
    std::int64_t rows = 0;
    for (const Segment& segment : segments) rows += segment.size();
    return rows;
  }
};

class State {
 public:
  explicit State(Snapshot first) : present_(std::make_shared<const Snapshot>(std::move(first))) {
    locks_.get();  // so that reading allocates nothing
  }

  [[nodiscard]] std::shared_ptr<const Snapshot> read() const {
    const std::lock_guard lock(locks_.get().pointer);
    return present_;
  }

  /// Publishes what `change` makes of the present snapshot. Writers take turns.
  template <class Change>
  void update(const Change& change) {
    Locks& locks = locks_.get();
    const std::lock_guard turn(locks.writer);
    auto next = std::make_shared<const Snapshot>(change(*read()));
    const std::lock_guard lock(locks.pointer);
    present_.swap(next);  // the old one is dropped once readers may go on
  }

 private:
  struct Locks {
    std::mutex pointer;
    std::mutex writer;
  };

  mutable engine::PerProcess<Locks> locks_;
  std::shared_ptr<const Snapshot> present_;
};

}  // namespace nearcode::live

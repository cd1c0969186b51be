// Vectors and results with their memory, and the moves of rows between them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/site.hpp"

namespace nearcode::lists {

using engine::Site;

struct Held {
  Vectors view = {};
  std::shared_ptr<const void> owner = {};  ///< null if the memory is the caller's

  /// For memory from `allocate`.
  template <class T = void>
  [[nodiscard]] T* to_fill() const {
    return static_cast<T*>(const_cast<void*>(view.data));
  }
};

Held allocate(const Site& site, ElementType type, std::int64_t rows, std::int64_t dimension);

/// Dense rows on the site. It is complete on return, as is `picked`.
Held copied(const Site& site, const Vectors& from);

/// The listed ones of `from`: in the same memory, or the host's if a GPU has little room.
Held picked(const Context& context, const Vectors& from, std::span<const std::int32_t> rows);

/// Throws RefusedValue for the first row with a value that is not acceptable.
void check_values(const Context& context, const char* what, const Vectors& rows);

class HeldResults {
 public:
  HeldResults(const Site& site, std::int64_t queries, std::int64_t k, ElementType distance_type);

  [[nodiscard]] const Results& view() const { return view_; }

  /// Writes each query's results over those of query `places[query]` of `to`, which is in the same memory.
  void put_back(const Context& context, std::span<const std::int32_t> places, const Results& to) const;

 private:
  engine::Array<std::byte> memory_;
  Results view_;
};

}  // namespace nearcode::lists

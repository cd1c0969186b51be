#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/site.hpp"
#include "kernels/selection.hpp"

namespace nearcode::engine {

/// The rows of a back end, grouped by label. It takes eight bytes a row of the site's memory.
class Labels {
 public:
  /// `of_rows` is in host memory, and is not kept.
  Labels(const Site& site, std::span<const std::int64_t> of_rows);

  /// Groups are numbered from 0. The last is empty, and stands for every label that no row has.
  [[nodiscard]] std::int32_t group_of(std::int64_t label) const;

  /// In the site's memory.
  [[nodiscard]] kernels::RowList rows_of(std::int32_t group) const {
    return {members() + starts_[group], starts_[group + 1] - starts_[group]};
  }

  // The arrays of a kernels::Selection.
  [[nodiscard]] const std::int32_t* members() const { return arrays_.data(); }
  [[nodiscard]] const std::int32_t* row_groups() const { return members() + starts_.back(); }
  [[nodiscard]] const std::int32_t* starts() const { return row_groups() + starts_.back(); }

 private:
  std::vector<std::int64_t> labels_;  ///< rising
  std::vector<std::int32_t> starts_;
  Array<std::int32_t> arrays_;
};

}  // namespace nearcode::engine

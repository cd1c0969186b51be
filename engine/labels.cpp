#include "engine/labels.hpp"

#include <algorithm>
#include <utility>

namespace nearcode::engine {

Labels::Labels(const Site& site, std::span<const std::int64_t> of_rows) {
  const auto rows = static_cast<std::int32_t>(of_rows.size());
  std::vector<std::pair<std::int64_t, std::int32_t>> sorted(rows);
  for (std::int32_t row = 0; row < rows; ++row) sorted[row] = {of_rows[row], row};
  std::ranges::sort(sorted);

  std::vector<std::int32_t> arrays(2 * of_rows.size());
  for (std::int32_t place = 0; place < rows; ++place) {
    const auto [label, row] = sorted[place];
    if (labels_.empty() || label != labels_.back()) {
      labels_.push_back(label);
      starts_.push_back(place);
    }
    arrays[place] = row;
    arrays[of_rows.size() + row] = static_cast<std::int32_t>(labels_.size()) - 1;
  }
  starts_.insert(starts_.end(), 2, rows);
  arrays.insert(arrays.end(), starts_.begin(), starts_.end());
  arrays_ = site.copy_of(arrays.data(), Device::cpu(), std::ssize(arrays), "the labels");
}

std::int32_t Labels::group_of(std::int64_t label) const {
  const auto found = std::ranges::lower_bound(labels_, label);
  const bool is_known = found != labels_.end() && *found == label;
  return static_cast<std::int32_t>((is_known ? found : labels_.end()) - labels_.begin());
}

}  // namespace nearcode::engine

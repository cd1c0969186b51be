#include "index/kmeans/revival.hpp"

#include <algorithm>

namespace nearcode::training {
namespace {

/// A rank above a cluster's number, so that ties are broken alike everywhere.
using Entry = std::uint64_t;

Entry entry_of(std::uint32_t rank, std::size_t cluster) { return Entry{rank} << 32U | cluster; }
std::uint32_t cluster_of(Entry entry) { return static_cast<std::uint32_t>(entry); }

void keep_lowest(std::vector<Entry>& entries, std::int64_t count) {
  const auto end = entries.begin() + std::min(count, std::ssize(entries));
  std::nth_element(entries.begin(), end, entries.end());
  entries.erase(end, entries.end());
  std::ranges::sort(entries);
}

}  // namespace

void choose_moves(std::span<const kernels::kmeans::Appraisal> appraisals, std::int64_t first,
                  std::int64_t most, std::vector<kernels::kmeans::Move>& moves) {
  std::vector<Entry> movers;
  std::vector<Entry> hosts;
  movers.reserve(appraisals.size());
  hosts.reserve(appraisals.size());
  for (std::size_t cluster = 0; cluster < appraisals.size(); ++cluster) {
    const auto [cost, gain] = appraisals[cluster];
    if (cost == 0) ++most;
    movers.push_back(entry_of(cost, cluster));
    hosts.push_back(entry_of(~gain, cluster));
  }
  keep_lowest(movers, most);
  keep_lowest(hosts, most);

  std::vector<bool> is_taken(appraisals.size());
  for (auto movers_left = movers.begin(); const Entry entry : hosts) {
    const std::uint32_t host = cluster_of(entry);
    if (is_taken[host]) continue;
    is_taken[host] = true;
    movers_left =
        std::find_if(movers_left, movers.end(), [&](Entry mover) { return !is_taken[cluster_of(mover)]; });
    if (movers_left == movers.end()) return;
    const std::uint32_t mover = cluster_of(*movers_left);
    if (appraisals[mover].cost >= appraisals[host].gain) return;
    is_taken[mover] = true;
    moves.push_back({first + mover, first + host});
  }
}

}  // namespace nearcode::training

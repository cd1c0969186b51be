#include "kernels/cpu/shortlist.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "tests/support/random.hpp"

namespace nearcode::tests {
namespace {

using kernels::Candidate;
using kernels::Neighbor;

TEST(Shortlist, KeepsEveryRowAboveItsThresholdThroughOverflows) {
  Random random(1);
  std::vector<Candidate> storage(16);
  kernels::cpu::Shortlist list{storage.data(), 16, -HUGE_VALF};
  std::vector<Candidate> all;
  for (std::int32_t row = 0; row < 2000; ++row) {
    all.push_back({static_cast<float>(random.below(700)), row});
    if (all.back().upper > list.threshold) list.add(all.back());
  }
  storage.resize(list.size);
  const auto is_above = [&](const Candidate& candidate) { return candidate.upper > list.threshold; };
  EXPECT_GT(std::ranges::count_if(all, is_above), 4);
  EXPECT_EQ(std::ranges::count_if(storage, is_above), std::ranges::count_if(all, is_above));
}

TEST(Nearest, PrefersTheLowerRowAmongEqualKeysInAnyOrder) {
  for (const std::int64_t k : {1, 2, 9}) {
    std::vector<Neighbor> storage(kernels::cpu::Nearest::room(k));
    kernels::cpu::Nearest nearest(storage.data(), k, 5);
    for (std::int32_t row = 99; row >= 0; --row) nearest.offer({row % 2 == 0 ? 5.0 : 6.0, row});
    const std::span<const Neighbor> found = nearest.sorted();
    ASSERT_EQ(std::ssize(found), k);
    for (std::int64_t rank = 0; rank < k; ++rank) EXPECT_EQ(found[rank].row, 2 * rank);
  }
}

}  // namespace
}  // namespace nearcode::tests

#include "tests/support/targets.hpp"

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/targets.hpp"
// After the choice of targets.
#include <hwy/targets.h>

namespace nearcode::tests {

std::vector<std::int64_t> TargetTest::targets() {
  std::vector<std::int64_t> targets;
  for (std::int64_t left = (hwy::SupportedTargets() & HWY_TARGETS) | HWY_STATIC_TARGET; left != 0;
       left &= left - 1) {
    targets.push_back(left & -left);
  }
  return targets;
}

std::string TargetTest::name(const testing::TestParamInfo<std::int64_t>& target) {
  return hwy::TargetName(target.param);
}

void TargetTest::SetUp() {
  hwy::SetSupportedTargetsForTest(GetParam());
  ASSERT_STREQ(kernels::cpu::best_kernels().name, hwy::TargetName(GetParam()));
}

void TargetTest::TearDown() { hwy::SetSupportedTargetsForTest(0); }

double plain_key(Metric metric, const Vectors& queries, std::int64_t query, const Vectors& rows,
                 std::int64_t row) {
  using namespace kernels;
  return with_elements(queries.slice(query, 1).data, queries.type, [&](const auto* left) {
    return with_elements(rows.slice(row, 1).data, rows.type, [&](const auto* right) {
      const std::int64_t dimension = rows.dimension;
      const double sum =
          with_sum_of(metric, [&](auto add) { return ordered_sum(add, left, right, dimension); });
      if (metric != Metric::cosine) return key_of(metric, sum, 0, 0);
      return key_of(metric, sum, ordered_sum(AddProduct(), left, left, dimension),
                    ordered_sum(AddProduct(), right, right, dimension));
    });
  });
}

}  // namespace nearcode::tests

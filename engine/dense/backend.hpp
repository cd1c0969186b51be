// What each device does for `pairwise` and `least_squares`.
#pragma once

#include <memory>

#include "engine/dense/sets.hpp"
#include "kernels/fit.hpp"
#include "kernels/pairs.hpp"

namespace nearcode::engine {

/// Two sides with as many sets each, and no extent of 0.
struct Pairing {
  VectorSets a;
  VectorSets b;
  Metric metric;
  ElementType result_type;
  Device result_memory;

  [[nodiscard]] ElementType arithmetic() const {
    const auto is_float64 = [](ElementType type) { return type == ElementType::float64; };
    return is_float64(a.first.type) || is_float64(b.first.type) ? ElementType::float64 : result_type;
  }
};

/// Holds the scratch for a pairing, or for any parts of it in turn. A CPU's reads and writes host memory
/// alone.
class PairEngine {
 public:
  virtual ~PairEngine() = default;

  /// The result is complete on return. It returns false if a value may be unacceptable.
  virtual bool compute(const VectorSets& a, const VectorSets& b, const kernels::Tile& result) = 0;
};

/// How a device goes about models of one shape.
struct FitPlan {
  kernels::FitLayout layout;
  std::int64_t most_crews;  ///< that can work at once
  std::size_t crew_bytes;   ///< of scratch for each
};

namespace cpu {

std::unique_ptr<PairEngine> make_pair_engine(const Site& site, const Pairing& pairing);

FitPlan plan_fits(const Site& site, std::int64_t samples, int features, int targets);
void fit(const Site& site, const kernels::Models& models, const FitPlan& plan, std::int64_t crews,
         std::byte* scratch);

}  // namespace cpu

namespace cuda {

bool has_cublas();

std::unique_ptr<PairEngine> make_pair_engine(const Site& site, const Pairing& pairing);

FitPlan plan_fits(const Site& site, std::int64_t samples, int features, int targets);

/// It only queues the work.
void fit(const Site& site, const kernels::Models& models, const FitPlan& plan, std::int64_t crews,
         std::byte* scratch);

}  // namespace cuda

}  // namespace nearcode::engine

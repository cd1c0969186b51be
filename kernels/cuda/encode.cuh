// Measures one vector in an index's frame and rounds it to codes. `Lanes` lanes do it, four elements to each,
// for rows and queries alike.
#pragma once

#include <cuda_fp16.h>

#include <type_traits>

#include "kernels/cuda/keys.cuh"

namespace nearcode::kernels::cuda {

/// What a team learns of a centred vector.
struct Extent {
  double peak;  ///< the largest magnitude, to 20 bits
  double squares;
  double along_centre;
  bool is_acceptable;
};

template <class T, int Lanes = team_size>
class FramedVector {
 public:
  __device__ FramedVector(const T* values, const DeviceFrame& frame)
      : values_(values), centre_(frame.centre), dimension_(frame.frame.dimension) {}

  __device__ Extent measure(Placement placement) const {
    int peak_bits = 0;
    double squares = 0;
    double along_centre = 0;
    bool acceptable = true;
    visit(dimension_, [&](int, const auto& values, const auto& centre) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const double centred = placement(values[i], centre[i]);
        peak_bits = max(peak_bits, __double2hiint(centred) & 0x7fffffff);
        squares = fma(centred, centred, squares);
        along_centre = fma(centred, centre[i], along_centre);
        acceptable &= is_acceptable(values[i]);
      }
    });
    // An unacceptable value is passed on as the highest peak.
    peak_bits = fold<Lanes>(acceptable ? peak_bits : INT32_MAX, Larger());
    return {__hiloint2double(peak_bits, 0), fold<Lanes>(squares, Sum()), fold<Lanes>(along_centre, Sum()),
            peak_bits != INT32_MAX};
  }

  /// Writes the centred vector times `factor` as vector `index` of `codes`, or zeros if `factor` is 0.
  /// Returns the sum of the squares of what rounding lost.
  __device__ float encode(Placement placement, double factor, const Codes& codes, int index) const {
    std::byte* first_slab = codes.slab(index / codes.block_vectors, 0);
    const int in_block = index % codes.block_vectors;
    const auto place = [&](int byte) {
      return first_slab + byte / slab_bytes * codes.block_vectors * slab_bytes +
             swizzled(in_block, byte % slab_bytes);
    };
    float lost = 0;
    visit(codes.slabs() * slab_bytes / codes.code_bytes(),
          [&](int first, const auto& values, const auto& centre) {
            float scaled[4];
            float kept[4];
#pragma unroll
            for (int i = 0; i < 4; ++i) {
              scaled[i] = factor == 0 ? 0 : static_cast<float>(placement(values[i], centre[i]) * factor);
            }
            if (codes.precision == Precision::int8) {
              *reinterpret_cast<unsigned*>(place(first)) = round_to_int8(scaled, kept);
            } else {
              *reinterpret_cast<uint2*>(place(2 * first)) = round_to_float16(scaled, kept);
            }
#pragma unroll
            for (int i = 0; i < 4; ++i) lost = fmaf(scaled[i] - kept[i], scaled[i] - kept[i], lost);
          });
    return fold<Lanes>(lost, Sum());
  }

 private:
  using Wide = decltype(widen(T{}));

  /// Calls `function(first, values, centre)` for this lane's runs of four below `end`, padded with zeros.
  template <class Function>
  __device__ void visit(int end, Function function) const {
    constexpr int in_flight = 4;

#pragma unroll 1
    for (int first = 4 * (warp_lane() % Lanes); first < end; first += in_flight * 4 * Lanes) {
      Wide values[in_flight][4];
#pragma unroll
      for (int run = 0; run < in_flight; ++run) load(first + run * 4 * Lanes, values[run]);
#pragma unroll
      for (int run = 0; run < in_flight; ++run) {
        const int at = first + run * 4 * Lanes;
        if (at >= end) break;
        const double2 low = __ldg(reinterpret_cast<const double2*>(centre_ + at));
        const double2 high = __ldg(reinterpret_cast<const double2*>(centre_ + at + 2));
        const double centre[4] = {low.x, low.y, high.x, high.y};
        function(at, values[run], centre);
      }
    }
  }

  __device__ void load(int first, Wide (&values)[4]) const {
    if constexpr (std::is_same_v<T, float>) {
      if (first + 4 <= dimension_ && reinterpret_cast<std::uintptr_t>(values_) % sizeof(float4) == 0) {
        const float4 four = __ldg(reinterpret_cast<const float4*>(values_ + first));
        values[0] = four.x, values[1] = four.y, values[2] = four.z, values[3] = four.w;
        return;
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = first + i < dimension_ ? widen(values_[first + i]) : 0;
  }

  __device__ static unsigned round_to_int8(const float (&scaled)[4], float (&kept)[4]) {
    constexpr float shifter = 0x1.8p23F;  // adding it rounds to a whole number, which lands in the low bits
    unsigned packed = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float shifted = __fadd_rn(fminf(fmaxf(scaled[i], -128), 127), shifter);
      kept[i] = shifted - shifter;
      packed |= (__float_as_uint(shifted) & 0xffU) << (8 * i);
    }
    return packed;
  }

  __device__ static uint2 round_to_float16(const float (&scaled)[4], float (&kept)[4]) {
    const __half2 low = __floats2half2_rn(scaled[0], scaled[1]);
    const __half2 high = __floats2half2_rn(scaled[2], scaled[3]);
    kept[0] = __low2float(low), kept[1] = __high2float(low), kept[2] = __low2float(high),
    kept[3] = __high2float(high);
    return {reinterpret_cast<const unsigned&>(low), reinterpret_cast<const unsigned&>(high)};
  }

  const T* values_;
  const double* centre_;
  int dimension_;
};

/// Whether a team's vector has only acceptable values.
template <class T>
__device__ bool team_accepts(const T* values, int dimension) {
  bool acceptable = true;
#pragma unroll 8
  for (int i = team_lane(); i < dimension; i += team_size) acceptable &= is_acceptable(widen(values[i]));
  return fold<team_size>(acceptable ? 1 : 0, Smaller()) != 0;
}

}  // namespace nearcode::kernels::cuda

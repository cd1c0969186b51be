// The instruction sets that the kernels are compiled for. Include it before any of Highway's headers.
//
// Each one lengthens the build, so there are few: AVX-512 with VNNI, AVX2, NEON and plain C++.
#pragma once

#define HWY_WANT_AVX3_DL
#define HWY_DISABLED_TARGETS (~(HWY_AVX3_DL | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))

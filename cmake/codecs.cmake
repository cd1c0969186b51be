# The codecs and their kernels.
target_sources(nearcode_objects PRIVATE
  engine/codec_jobs.cpp
  index/codecs/batches.cpp
  index/codecs/beam.cpp
  index/codecs/codec.cpp
  index/codecs/parts.cpp
  index/codecs/product.cpp
  index/codecs/residual.cpp
  index/codecs/rotation.cpp
  index/codecs/scalar.cpp
  index/codecs/score_aware.cpp
  index/codecs/sections.cpp
  index/codecs/training.cpp
  kernels/cpu/codecs.cpp)
# Comparisons that might trap would keep the steps' loops from being vectorised.
set_source_files_properties(kernels/cpu/codecs.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
if(NEARCODE_CUDA)
  target_sources(nearcode_objects PRIVATE engine/cuda/codec_jobs.cpp kernels/cuda/codecs.cu)
endif()

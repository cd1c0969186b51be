# The CUDA back end.
target_sources(nearcode_objects PRIVATE engine/cuda/absent.cpp)

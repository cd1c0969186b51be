# The CPU back end.
find_package(hwy 1.0.3 CONFIG REQUIRED)

target_sources(nearcode_objects PRIVATE
  engine/cpu/assign.cpp
  engine/cpu/backend.cpp
  engine/cpu/exhaustive_pass.cpp
  engine/cpu/rows.cpp
  engine/cpu/screen_pass.cpp
  engine/cpu/searcher.cpp
  kernels/cpu/assign.cpp
  kernels/cpu/kernels.cpp)
target_link_libraries(nearcode_objects PUBLIC hwy::hwy)

# The CPU back end.
find_package(hwy 1.0.3 CONFIG REQUIRED)

target_sources(nearcode_objects PRIVATE
  engine/cpu/assign.cpp
  engine/cpu/backend.cpp
  engine/cpu/code_tables.cpp
  engine/cpu/exhaustive_pass.cpp
  engine/cpu/list_codes.cpp
  engine/cpu/list_pass.cpp
  engine/cpu/list_rows.cpp
  engine/cpu/rows.cpp
  engine/cpu/screen_pass.cpp
  engine/cpu/searcher.cpp
  engine/dense/cpu.cpp
  kernels/cpu/assign.cpp
  kernels/cpu/codecs.cpp
  kernels/cpu/dense.cpp
  kernels/cpu/kernels.cpp
  kernels/cpu/kmeans.cpp
  kernels/cpu/lists.cpp)
# Nothing reads the floating-point flags, and loops that choose between two results vectorise only so.
set_source_files_properties(kernels/cpu/assign.cpp kernels/cpu/codecs.cpp kernels/cpu/dense.cpp kernels/cpu/kmeans.cpp
  PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
target_link_libraries(nearcode_objects PUBLIC hwy::hwy)

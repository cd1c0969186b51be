find_package(benchmark REQUIRED)

add_executable(nearcode_bench api.cpp callers.cpp features.cpp main.cpp stages.cpp workload.cpp)
target_link_libraries(nearcode_bench PRIVATE nearcode_objects benchmark::benchmark)

if(NEARCODE_CUDA)
  target_sources(nearcode_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/gpu.cpp)
  target_compile_definitions(nearcode_bench PRIVATE NEARCODE_HAS_CUDA)
endif()

cmake_minimum_required(VERSION 3.25)
project(nearcode VERSION 0.1.0 LANGUAGES CXX)

include(CheckLanguage)
include(GNUInstallDirs)
if(NOT DEFINED NEARCODE_CUDA)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  set(cuda_by_default ON)
endif()
option(NEARCODE_CUDA "Build the CUDA back end" ${cuda_by_default})
option(NEARCODE_CLI "Build the command line" ${PROJECT_IS_TOP_LEVEL})
option(NEARCODE_PYTHON "Build the Python package" OFF)
option(NEARCODE_TESTS "Build the tests" OFF)
option(NEARCODE_BENCHMARKS "Build the benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

add_library(nearcode_format STATIC cmake/format.cpp)
target_include_directories(nearcode_format SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)

# How all of the project's own code is compiled. kernels/distance.hpp relies on there being no contraction.
add_library(nearcode_settings INTERFACE)
target_include_directories(nearcode_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(nearcode_settings INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -ffp-contract=off -fno-math-errno>)
target_link_libraries(nearcode_settings INTERFACE nearcode_format Threads::Threads)

# The library's code. Tests and benchmarks link it directly, to reach what the shared library hides.
add_library(nearcode_objects OBJECT
  engine/context.cpp
  engine/copy.cpp
  engine/dense/sets.cpp
  engine/filter.cpp
  engine/frame.cpp
  engine/labels.cpp
  engine/lanes.cpp
  engine/lists.cpp
  engine/memory.cpp
  engine/names.cpp
  engine/pipeline.cpp
  engine/plan.cpp
  engine/range.cpp
  engine/range_collector.cpp
  engine/row_lists.cpp
  engine/segments.cpp
  engine/site.cpp
  engine/thread_pool.cpp
  index/assign.cpp
  index/backends.cpp
  index/checks.cpp
  index/file/layout.cpp
  index/file/reader.cpp
  index/file/writer.cpp
  index/index.cpp
  index/kmeans/feed.cpp
  index/kmeans/kmeans.cpp
  index/kmeans/revival.cpp
  index/kmeans/run.cpp
  index/kmeans/schedule.cpp
  index/kmeans/seeding.cpp
  index/kmeans/state.cpp
  index/kmeans/trainer.cpp
  index/least_squares.cpp
  index/lists/held.cpp
  index/lists/listing.cpp
  index/lists/probe.cpp
  index/lists/quantizer.cpp
  index/lists/rerank.cpp
  index/lists/search.cpp
  index/lists/sections.cpp
  index/lists/training.cpp
  index/lists/tune.cpp
  index/live/contents.cpp
  index/live/filtered.cpp
  index/live/integers.cpp
  index/live/merging.cpp
  index/live/outline.cpp
  index/live/range.cpp
  index/live/rebuild.cpp
  index/live/saved.cpp
  index/live/search.cpp
  index/live/segment.cpp
  index/live/selection.cpp
  index/live/stream.cpp
  index/live/update.cpp
  index/pairwise.cpp
  index/self.cpp
  index/set_checks.cpp
  index/shards/search.cpp
  index/shards/shard.cpp)
target_link_libraries(nearcode_objects PUBLIC nearcode_settings)
set_source_files_properties(engine/names.cpp PROPERTIES COMPILE_DEFINITIONS NEARCODE_VERSION="${PROJECT_VERSION}")

include(cmake/cpu.cmake)
include(cmake/cuda.cmake)
include(cmake/codecs.cmake)
add_subdirectory(datasets)

add_library(nearcode SHARED)
add_library(nearcode::nearcode ALIAS nearcode)
target_link_libraries(nearcode PRIVATE nearcode_objects)
target_include_directories(nearcode PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(nearcode PUBLIC cxx_std_20)
include(cmake/datasets.cmake)

if(NEARCODE_CLI)
  add_subdirectory(tools/cli)
endif()

include(cmake/install.cmake)

if(NEARCODE_PYTHON)
  add_subdirectory(tools/python)
endif()
if(NEARCODE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(NEARCODE_BENCHMARKS)
  add_subdirectory(bench)
endif()

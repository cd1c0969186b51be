nearcode_add_test_binary(live_tests
  approximate_test.cpp
  files_test.cpp
  model.cpp
  model_test.cpp
  searches_test.cpp
  threads_test.cpp
  tuning_test.cpp
  updates_test.cpp)
if(NEARCODE_CUDA)
  target_sources(live_tests PRIVATE device_memory_test.cpp)
endif()

add_test(NAME live_on_cpu COMMAND live_tests --gtest_filter=-Gpu*)
add_test(NAME live_on_gpu COMMAND live_tests --gtest_filter=Gpu*)
set_tests_properties(live_on_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "needs a GPU: ")
set_source_files_properties(files_test.cpp PROPERTIES COMPILE_DEFINITIONS
  NEARCODE_SAVED_INDEXES="${CMAKE_CURRENT_SOURCE_DIR}")

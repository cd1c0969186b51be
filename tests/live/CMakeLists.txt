nearcode_add_device_tests(live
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

set_source_files_properties(files_test.cpp PROPERTIES COMPILE_DEFINITIONS
  NEARCODE_SAVED_INDEXES="${CMAKE_CURRENT_SOURCE_DIR}")

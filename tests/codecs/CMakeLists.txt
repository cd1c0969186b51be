nearcode_add_test(codec_tests
  devices_test.cpp
  encoding_test.cpp
  errors_test.cpp
  support.cpp
  training_test.cpp)
if(NEARCODE_CUDA)
  target_sources(codec_tests PRIVATE device_memory_test.cpp)
endif()

nearcode_add_device_tests(search
  cases_test.cpp
  contract_test.cpp
  errors_test.cpp
  hard_inputs_test.cpp
  oracle_test.cpp
  properties_test.cpp
  resources_test.cpp
  self_test.cpp
  streaming_test.cpp
  workloads_test.cpp)
if(NEARCODE_CUDA)
  target_sources(search_tests PRIVATE device_memory_test.cpp large_base_test.cpp many_queries_test.cpp)
endif()

nearcode_add_test_binary(search_tests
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
  target_sources(search_tests PRIVATE device_memory_test.cpp large_base_test.cpp
  many_queries_test.cpp)
endif()

# One process a device, not one a test: the routes share the oracle's answers, and CUDA starts once.
add_test(NAME search_on_cpu COMMAND search_tests --gtest_filter=-Gpu*)
add_test(NAME search_on_gpu COMMAND search_tests --gtest_filter=Gpu*)
set_tests_properties(search_on_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "needs a GPU: ")

# It replaces operator new, so it has a program to itself.
nearcode_add_test(allocation_tests allocation_test.cpp)

nearcode_add_test_binary(backend_tests filter_test.cpp fixture.cpp lists_test.cpp metric_test.cpp range_test.cpp
  ../cpu/targets.cpp)

# As for search_tests, one process a device.
add_test(NAME backend_on_cpu COMMAND backend_tests --gtest_filter=-Gpu*)
add_test(NAME backend_on_gpu COMMAND backend_tests --gtest_filter=Gpu*)
set_tests_properties(backend_on_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "needs a GPU: ")

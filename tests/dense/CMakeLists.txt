nearcode_add_test_binary(dense_tests least_squares_test.cpp pairwise_test.cpp places.cpp ../cpu/targets.cpp)
if(NEARCODE_CUDA)
  target_compile_definitions(dense_tests PRIVATE NEARCODE_TESTS_HAVE_CUDA)
endif()

# One process a device, so that CUDA starts once.
add_test(NAME dense_on_cpu COMMAND dense_tests --gtest_filter=-Gpu*)
add_test(NAME dense_on_gpu COMMAND dense_tests --gtest_filter=Gpu*)
set_tests_properties(dense_on_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "needs a GPU: ")

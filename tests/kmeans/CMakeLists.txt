nearcode_add_test_binary(kmeans_tests fitting.cpp quality_test.cpp repeatable_test.cpp usage_test.cpp
  ../cpu/targets.cpp ../dense/places.cpp)
if(NEARCODE_CUDA)
  target_compile_definitions(kmeans_tests PRIVATE NEARCODE_TESTS_HAVE_CUDA)
endif()

# One process a device, so that CUDA starts once.
add_test(NAME kmeans_on_cpu COMMAND kmeans_tests --gtest_filter=-Gpu*)
add_test(NAME kmeans_on_gpu COMMAND kmeans_tests --gtest_filter=Gpu*)
set_tests_properties(kmeans_on_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "needs a GPU: ")

nearcode_add_test(cuda_tests huge_base_test.cpp screen_error_test.cpp)

# The wrappers are in launches.cpp.
nearcode_add_test_binary(kernel_tour launches.cpp tour_test.cpp ../backend/fixture.cpp)
target_link_options(kernel_tour PRIVATE
  LINKER:--wrap=__cudaRegisterFunction,--wrap=__cudaGetKernel,--wrap=cudaLaunchKernelExC)
add_test(NAME kernel_tour COMMAND kernel_tour)
set_tests_properties(kernel_tour PROPERTIES SKIP_REGULAR_EXPRESSION "needs a GPU: ")

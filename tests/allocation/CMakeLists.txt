# It replaces the program's allocators, so it has a program to itself.
nearcode_add_device_tests(allocation calls_test.cpp faults.cpp)
target_link_options(allocation_tests PRIVATE LINKER:--wrap=posix_memalign,--wrap=mmap)
if(NEARCODE_CUDA)
  target_compile_definitions(allocation_tests PRIVATE NEARCODE_TESTS_HAVE_CUDA)
  target_link_options(allocation_tests PRIVATE LINKER:--wrap=cudaHostAlloc,--wrap=cudaFreeHost)
endif()

add_library(nearcode_test_support STATIC answer.cpp errors.cpp problem.cpp routes.cpp table.cpp)
target_link_libraries(nearcode_test_support PUBLIC nearcode_settings GTest::gtest)

target_sources(nearcode_test_support PRIVATE places.cpp targets.cpp)
target_link_libraries(nearcode_test_support PRIVATE hwy::hwy)
set_source_files_properties(places.cpp targets.cpp PROPERTIES COMPILE_OPTIONS -Og)

if(NEARCODE_CUDA)
  set_source_files_properties(places.cpp PROPERTIES COMPILE_DEFINITIONS NEARCODE_TESTS_HAVE_CUDA)
  find_package(CUDAToolkit REQUIRED)
  target_sources(nearcode_test_support PRIVATE gpu.cpp)
  target_link_libraries(nearcode_test_support PRIVATE CUDA::cudart_static)
endif()

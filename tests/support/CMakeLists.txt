add_library(nearcode_test_support STATIC answer.cpp errors.cpp routes.cpp table.cpp)
target_link_libraries(nearcode_test_support PUBLIC nearcode_settings GTest::gtest)

if(NEARCODE_CUDA)
  find_package(CUDAToolkit REQUIRED)
  target_sources(nearcode_test_support PRIVATE gpu.cpp)
  target_link_libraries(nearcode_test_support PRIVATE CUDA::cudart_static)
endif()

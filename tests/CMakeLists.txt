find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(support)

function(nearcode_add_test_binary name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE nearcode_objects nearcode_test_support GTest::gtest_main)
  # Tests spend their time in the library, and their own code compiles far sooner this way.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Og>)
endfunction()

# A GoogleTest binary. ctest lists its tests when it runs, not when it is built, and shows skips as skips.
function(nearcode_add_test name)
  nearcode_add_test_binary(${name} ${ARGN})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

add_subdirectory(assign)
add_subdirectory(cpu)
add_subdirectory(dense)
add_subdirectory(engine)
add_subdirectory(search)
add_subdirectory(datasets)
add_subdirectory(file)
if(NEARCODE_CLI)
  add_subdirectory(cli)
endif()
if(NEARCODE_PYTHON)
  add_subdirectory(python)
endif()
if(NEARCODE_CUDA)
  add_subdirectory(cuda)
endif()

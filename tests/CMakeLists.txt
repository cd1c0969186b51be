find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(support)

# A GoogleTest binary. ctest lists its tests when it runs, not when it is built, and shows skips as skips.
function(nearcode_add_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE nearcode_objects nearcode_test_support GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

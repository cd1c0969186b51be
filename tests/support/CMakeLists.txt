add_library(nearcode_test_support STATIC errors.cpp)
target_link_libraries(nearcode_test_support PUBLIC nearcode_settings GTest::gtest)

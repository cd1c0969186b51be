nearcode_add_device_tests(backend filter_test.cpp fixture.cpp lists_test.cpp metric_test.cpp range_test.cpp)

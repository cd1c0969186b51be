nearcode_add_device_tests(kmeans fitting.cpp quality_test.cpp repeatable_test.cpp usage_test.cpp)

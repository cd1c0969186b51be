nearcode_add_test(assign_tests assign_test.cpp)

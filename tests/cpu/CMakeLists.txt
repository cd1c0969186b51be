nearcode_add_test(cpu_tests screen_bound_test.cpp search_test.cpp shortlist_test.cpp)

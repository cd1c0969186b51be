nearcode_add_test(datasets_test damaged_test.cpp generate_test.cpp oracle_test.cpp read_test.cpp write_test.cpp)

nearcode_add_test(datasets_test damaged_test.cpp generate_test.cpp oracle_test.cpp read_test.cpp write_test.cpp)
nearcode_add_test(truth_test neighbors_test.cpp recall_test.cpp)

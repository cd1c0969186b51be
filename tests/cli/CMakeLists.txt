nearcode_add_test(cli_test files_test.cpp index_test.cpp manners_test.cpp pairwise_test.cpp search_test.cpp siftsmall_test.cpp)
add_dependencies(cli_test nearcode_cli)

find_package(nlohmann_json REQUIRED)
nearcode_add_test(evaluation_test eval_test.cpp fetch_test.cpp ${PROJECT_SOURCE_DIR}/tools/cli/download.cpp)
target_link_libraries(evaluation_test PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(evaluation_test nearcode_cli)

nearcode_add_test(cli_codecs_test codecs_test.cpp)
add_dependencies(cli_codecs_test nearcode_cli)

nearcode_add_test(cli_test manners_test.cpp search_test.cpp siftsmall_test.cpp)
add_dependencies(cli_test nearcode_cli)

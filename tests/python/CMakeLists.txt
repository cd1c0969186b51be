# pytest on the package in the build tree, and on the wheel and the CMake package as users install them.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(pytest ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider)

add_test(NAME python COMMAND ${pytest} tests/python WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(python PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)

add_test(NAME package COMMAND ${pytest} tests/package WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
# The wheel is compiled as this tree was, so that a compiler cache has its objects already.
set(environment NEARCODE_BUILD=${PROJECT_BINARY_DIR} CXX=${CMAKE_CXX_COMPILER}
  CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER})
set_tests_properties(package PROPERTIES ENVIRONMENT "${environment}" COST 1000)

# The package test builds the examples. This puts them in the compilation database, for clang-tidy.
add_library(nearcode_examples OBJECT EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/examples/search.cpp ${PROJECT_SOURCE_DIR}/examples/stream.cpp)
target_link_libraries(nearcode_examples PRIVATE nearcode)

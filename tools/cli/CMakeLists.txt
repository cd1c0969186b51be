find_package(CLI11 REQUIRED)

# The library's code is linked in, so the program runs from wherever it is copied.
add_executable(nearcode_cli
  arguments.cpp
  demo.cpp
  info.cpp
  main.cpp
  search.cpp)
target_link_libraries(nearcode_cli PRIVATE nearcode_objects CLI11::CLI11)
set_target_properties(nearcode_cli PROPERTIES OUTPUT_NAME nearcode)

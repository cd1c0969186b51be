find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(nearcode_cli
  arguments.cpp
  base.cpp
  catalogue.cpp
  codecs.cpp
  convert.cpp
  demo.cpp
  describe.cpp
  download.cpp
  eval.cpp
  eval_report.cpp
  fetch.cpp
  info.cpp
  main.cpp
  pairwise.cpp
  search.cpp)
# The library's code is linked in, so the program runs from wherever it is copied. A wheel holds that code once.
if(SKBUILD)
  target_link_libraries(nearcode_cli PRIVATE nearcode_settings nearcode CLI11::CLI11)
else()
  target_link_libraries(nearcode_cli PRIVATE nearcode_objects CLI11::CLI11)
endif()
target_link_libraries(nearcode_cli PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(nearcode_cli PROPERTIES OUTPUT_NAME nearcode INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
install(TARGETS nearcode_cli COMPONENT runtime)

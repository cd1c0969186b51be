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
  eval_report.cpp eval_runs.cpp
  fetch.cpp
  info.cpp
  launch.cpp
  main.cpp
  pairwise.cpp
  search.cpp
  shards.cpp
  values.cpp)
# The library's code is linked in, so the program runs from wherever it is copied. A wheel holds that code once.
if(SKBUILD)
  target_link_libraries(nearcode_cli PRIVATE nearcode_settings nearcode CLI11::CLI11)
else()
  target_link_libraries(nearcode_cli PRIVATE nearcode_objects CLI11::CLI11)
endif()
target_link_libraries(nearcode_cli PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_target_properties(nearcode_cli PROPERTIES OUTPUT_NAME nearcode INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
install(TARGETS nearcode_cli COMPONENT runtime)

# MPI is in a module that only a run under mpirun loads, so no other run needs it or waits for its libraries.
option(NEARCODE_MPI "Let the command line run under mpirun, if MPI is found" ON)
if(NEARCODE_MPI AND NOT SKBUILD)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3 COMPONENTS CXX)
endif()
if(MPI_FOUND)
  add_library(nearcode_mpi MODULE mpi.cpp)
  target_link_libraries(nearcode_mpi PRIVATE nearcode_settings MPI::MPI_CXX)
  add_dependencies(nearcode_cli nearcode_mpi)
  set_target_properties(nearcode_cli PROPERTIES BUILD_RPATH $ORIGIN/../lib)
  install(TARGETS nearcode_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
endif()

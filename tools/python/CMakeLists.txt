# The Python package. The build tree gets an importable copy in python/; a wheel gets the install rules.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/nearcode)
nanobind_add_module(nearcode_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN nearcode
  arrays.cpp
  assign.cpp
  codecs.cpp
  files.cpp
  kmeans.cpp
  index.cpp
  matrices.cpp
  module.cpp)
target_link_libraries(nearcode_python PRIVATE nearcode nearcode_settings)
set_target_properties(nearcode_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${package}
  BUILD_RPATH_USE_ORIGIN ON
  INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})

file(GLOB sources CONFIGURE_DEPENDS nearcode/*.py nearcode/*.pyi nearcode/py.typed)
add_custom_target(nearcode_python_sources COMMAND ${CMAKE_COMMAND} -E make_directory ${package}
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${sources} ${package})
add_dependencies(nearcode_python nearcode_python_sources)

# The package runs where Highway is not installed, so a shared Highway goes beside the library.
find_package(hwy CONFIG REQUIRED)
get_target_property(highway_type hwy::hwy TYPE)
if(highway_type STREQUAL SHARED_LIBRARY)
  set(highway ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/$<TARGET_SONAME_FILE_NAME:hwy::hwy>)
  add_custom_command(TARGET nearcode_python_sources POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:hwy::hwy> ${highway})
  set_property(TARGET nearcode APPEND PROPERTY BUILD_RPATH $ORIGIN)
  set_property(TARGET nearcode APPEND PROPERTY INSTALL_RPATH $ORIGIN)
endif()

if(SKBUILD)
  install(FILES ${highway} TYPE LIB COMPONENT runtime)
  install(TARGETS nearcode_python DESTINATION . COMPONENT runtime)
  install(FILES ${sources} DESTINATION . COMPONENT runtime)
  install(FILES _nearcode_command.py DESTINATION ${SKBUILD_PLATLIB_DIR} COMPONENT runtime)
  include(notices.cmake)
endif()

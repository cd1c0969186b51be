# The installed package: `find_package(nearcode)`, then link `nearcode::nearcode`. The library's own
# dependencies are private, so the exported target is the whole configuration. A wheel takes `runtime` alone.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/nearcode)
install(TARGETS nearcode EXPORT nearcode LIBRARY COMPONENT runtime INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/nearcode TYPE INCLUDE COMPONENT development)
install(EXPORT nearcode NAMESPACE nearcode:: FILE nearcodeConfig.cmake DESTINATION ${package_folder}
  COMPONENT development)
write_basic_package_version_file(nearcodeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/nearcodeConfigVersion.cmake DESTINATION ${package_folder}
  COMPONENT development)

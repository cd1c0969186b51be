find_package(FastFloat REQUIRED)
target_link_libraries(nearcode_objects PRIVATE FastFloat::fast_float)

# HDF5 and its compressors are linked in, and hidden. Debian's shared HDF5 loads thirty libraries for network
# access, and its error settings would be shared with every other user in the process.
find_path(NEARCODE_HDF5_INCLUDE hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
target_include_directories(nearcode_objects SYSTEM PRIVATE ${NEARCODE_HDF5_INCLUDE})
foreach(name hdf5 sz aec z)
  find_library(NEARCODE_ARCHIVE_${name} lib${name}.a PATH_SUFFIXES hdf5/serial REQUIRED)
  target_link_libraries(nearcode_objects PUBLIC ${NEARCODE_ARCHIVE_${name}})
  target_link_options(nearcode PRIVATE LINKER:--exclude-libs,lib${name}.a)
endforeach()
target_link_libraries(nearcode_objects PUBLIC ${CMAKE_DL_LIBS})

# Debian compiles the archives for programs. All that keeps them out of a shared library is that they address
# stdout and stderr directly, so there they get streams of the library's own.
target_sources(nearcode PRIVATE datasets/silence.cpp)
target_link_options(nearcode PRIVATE LINKER:--wrap=stdout,--wrap=stderr)

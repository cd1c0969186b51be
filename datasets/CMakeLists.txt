target_sources(nearcode_objects PRIVATE
  binary.cpp
  file.cpp
  format.cpp
  generate.cpp
  hdf5.cpp
  input_stream.cpp
  layout.cpp
  npy.cpp
  oracle.cpp
  read.cpp
  write.cpp)

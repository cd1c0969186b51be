target_sources(nearcode_objects PRIVATE
  benchmark_file.cpp
  binary.cpp
  file.cpp
  format.cpp
  generate.cpp
  hdf5.cpp
  input_stream.cpp
  layout.cpp
  neighbors.cpp
  npy.cpp
  oracle.cpp
  read.cpp
  recall.cpp
  write.cpp)

target_sources(nearcode_objects PRIVATE
  file.cpp
  format.cpp
  generate.cpp
  layout.cpp
  npy.cpp
  oracle.cpp
  read.cpp
  write.cpp)

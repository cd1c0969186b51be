target_sources(nearcode_objects PRIVATE
  generate.cpp
  oracle.cpp)

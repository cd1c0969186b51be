# The CPU back end.
target_sources(nearcode_objects PRIVATE engine/cpu/backend.cpp)

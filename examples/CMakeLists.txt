# A project of its own, built against the installed package.
cmake_minimum_required(VERSION 3.16)
project(nearcode_examples LANGUAGES CXX)

find_package(nearcode 0.1 REQUIRED)

foreach(example search stream)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE nearcode::nearcode)
endforeach()

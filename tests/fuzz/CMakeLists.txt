# Without the sanitizers it is never built, and is listed for clang-tidy alone.
add_executable(fuzzer EXCLUDE_FROM_ALL ids.cpp main.cpp metadata.cpp saved.cpp saved_forms.cpp support.cpp vectors.cpp)
target_link_libraries(fuzzer PRIVATE nearcode_objects)
target_compile_options(fuzzer PRIVATE -O0)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

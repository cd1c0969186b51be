# AddressSanitizer and UBSan in all of the project's code, with every finding fatal. It needs Clang, for libFuzzer.
add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=address,undefined
  -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=address,undefined -fuse-ld=lld)

# The fuzzers are guided by the code that reads files. Elsewhere coverage would only cost time.
file(GLOB_RECURSE readers datasets/*.cpp index/file/*.cpp)
list(FILTER readers EXCLUDE REGEX "/(generate|oracle|recall|silence|write[a-z_]*)\\.cpp$")
set_property(SOURCE ${readers} engine/names.cpp
  index/codecs/codec.cpp index/codecs/parts.cpp index/codecs/sections.cpp
  index/lists/listing.cpp index/lists/quantizer.cpp index/lists/sections.cpp
  index/live/rebuild.cpp index/live/saved.cpp index/live/update.cpp
  APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)

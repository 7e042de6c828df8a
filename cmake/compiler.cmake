# What every target of the project is compiled with.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(KEEN_CCACHE ccache)
if(KEEN_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these it would cache nothing that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${KEEN_CCACHE})
endif()

# A project that fetches Keen and names no build type still wants fast kernels.
add_compile_options("$<$<CONFIG:>:-O3;-DNDEBUG>")
add_compile_options(-Wall -Wextra -Wpedantic $<$<BOOL:${KEEN_WERROR}>:-Werror>)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # g++ 12 sees an overlap that is not there in `"text" + std::string`, and where <string> is
  # precompiled an overflow too.
  add_compile_options(-Wno-restrict -Wno-stringop-overflow -Wno-array-bounds)
endif()

if(KEEN_SANITIZE)
  add_compile_options(-fsanitize=${KEEN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${KEEN_SANITIZE})
endif()

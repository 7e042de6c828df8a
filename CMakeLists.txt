cmake_minimum_required(VERSION 3.25)
project(keen VERSION 0.1.0 LANGUAGES CXX)

option(KEEN_ONEDNN "Use oneDNN 3 for convolutions and large products, if it is found" ON)
option(KEEN_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(KEEN_WERROR "Treat warnings as errors" OFF)
set(KEEN_SANITIZE "" CACHE STRING "Sanitisers, as -fsanitize takes them")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/compiler.cmake)
include(cmake/library.cmake)
include(cmake/repl.cmake)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(tutorials)
  add_subdirectory(bench)
endif()
if(KEEN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# The library keen::onnx. It is apart from keen::keen, so that a program that has no use for ONNX
# needs neither that library nor protobuf.

set(keen_has_onnx OFF)
if(KEEN_ONNX)
  block(PROPAGATE keen_has_onnx)
    list(APPEND CMAKE_PREFIX_PATH ${KEEN_ONNX_ROOT})
    find_package(ONNX 1.22 QUIET CONFIG)
    set(keen_has_onnx ${ONNX_FOUND})
  endblock()
  if(NOT keen_has_onnx)
    message(NOTICE "keen: building without <keen/onnx.h>, which needs ONNX 1.22; see docs/onnx.md.")
  endif()
endif()

if(NOT keen_has_onnx)
  file(REMOVE ${keen_include_dir}/keen/onnx ${keen_include_dir}/keen/onnx.h
              ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libkeen_onnx.so)
  # So that whatever would load the library may ask for it in any build.
  add_custom_target(keen_onnx)
  return()
endif()

foreach(entry onnx onnx.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${keen_include_dir}/keen/${entry} SYMBOLIC)
endforeach()

file(GLOB_RECURSE keen_onnx_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} onnx/*.cc)
# core/place.cc and io/graph/onnx_format.cc know this library by its name.
add_library(keen_onnx SHARED ${keen_onnx_sources})
list(APPEND keen_parts onnx)
add_dependencies(keen_libraries keen_onnx)
target_link_libraries(keen_onnx
  PUBLIC keen
  PRIVATE absl::function_ref ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
# The work is in the ops that it calls, and it compiles in half the time so.
target_compile_options(keen_onnx PRIVATE -O1 -fno-semantic-interposition -fvisibility-inlines-hidden)
target_link_options(keen_onnx PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
if(KEEN_SANITIZE)
  # Under AddressSanitizer, protobuf's and Abseil's headers would give their containers another
  # layout than the installed libraries have.
  file(GLOB keen_onnx_messages onnx/proto/*.cc)
  set_source_files_properties(${keen_onnx_messages} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()

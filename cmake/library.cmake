# The library keen::keen.

find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_path(KEEN_DW_INCLUDE_DIR elfutils/libdwfl.h REQUIRED)
find_library(KEEN_DW_LIBRARY dw REQUIRED)
# Debian's CMake package for libzip wants its programs too, and an old DLPack has none.
find_path(KEEN_ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(KEEN_ZIP_LIBRARY zip REQUIRED)
find_path(KEEN_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_path(KEEN_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_program(KEEN_FLATC flatc REQUIRED)
if(KEEN_ONEDNN)
  find_package(dnnl 3 QUIET CONFIG)
endif()

# In the order of docs/architecture.md: a layer includes only those before it.
set(keen_layers core device dispatch ops autograd graph io nn)

# Headers sit beside their sources, and links give them the names that they are included by.
set(keen_include_dir ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${keen_include_dir}/keen)
foreach(entry IN LISTS keen_layers ITEMS keen.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${keen_include_dir}/keen/${entry} SYMBOLIC)
endforeach()

list(TRANSFORM keen_layers APPEND "/*.cc" OUTPUT_VARIABLE keen_patterns)
file(GLOB_RECURSE keen_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${keen_patterns})
if(NOT dnnl_FOUND)
  list(REMOVE_ITEM keen_sources ops/cpu/onednn.cc)
endif()

if(keen_has_cuda AND keen_has_opencl)
  list(REMOVE_ITEM keen_sources device/absent.cc)
endif()
if(keen_has_cuda)
  set_property(SOURCE device/absent.cc APPEND PROPERTY COMPILE_DEFINITIONS KEEN_BUILDS_CUDA)
else()
  list(FILTER keen_sources EXCLUDE REGEX "^(device|ops)/cuda/")
endif()
if(keen_has_opencl)
  set_property(SOURCE device/absent.cc APPEND PROPERTY COMPILE_DEFINITIONS KEEN_BUILDS_OPENCL)
  set(opencl_sources ${keen_sources})
  list(FILTER opencl_sources INCLUDE REGEX "^device/opencl/")
  # Last, since the folder may be the system's, with other versions of the project's libraries.
  list(TRANSFORM keen_opencl_include_dirs PREPEND -idirafter OUTPUT_VARIABLE opencl_flags)
  set_source_files_properties(${opencl_sources} PROPERTIES COMPILE_OPTIONS "${opencl_flags}")
else()
  list(FILTER keen_sources EXCLUDE REGEX "^device/opencl/")
endif()
if(keen_has_clblast)
  set_source_files_properties(device/opencl/clblast.cc PROPERTIES COMPILE_DEFINITIONS KEEN_BUILDS_CLBLAST)
endif()

# What a program needs whichever library it links.
add_library(keen_headers INTERFACE)
target_include_directories(keen_headers INTERFACE ${keen_include_dir})
target_compile_features(keen_headers INTERFACE cxx_std_20)
target_link_libraries(keen_headers INTERFACE fmt::fmt Threads::Threads)
# Line tables are what give an error the caller's line.
target_compile_options(keen_headers INTERFACE $<$<NOT:$<CONFIG:Debug,RelWithDebInfo>>:-g1>)

# core/place.cc knows this library by its name. static.cmake has the names that users link.
add_library(keen SHARED ${keen_sources})
# The optional libraries that are built on it.
set(keen_parts)
target_include_directories(keen PRIVATE ${keen_include_dir})
target_include_directories(keen SYSTEM PRIVATE
  ${KEEN_DW_INCLUDE_DIR} ${KEEN_ZIP_INCLUDE_DIR} ${KEEN_DLPACK_INCLUDE_DIR} ${KEEN_FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(keen
  INTERFACE keen_headers
  PRIVATE fmt::fmt Threads::Threads
          absl::any_invocable absl::cleanup absl::function_ref absl::hash absl::inlined_vector
          absl::strings hwy::hwy
          nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ZLIB::ZLIB
          ${KEEN_DW_LIBRARY} ${KEEN_ZIP_LIBRARY} ${CMAKE_DL_LIBS})

# The code for the schema of graph files is made now, so that linters find it before any build.
set(keen_schema ${PROJECT_SOURCE_DIR}/io/graph/document.fbs)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${keen_schema})
execute_process(COMMAND ${KEEN_FLATC} --cpp --scoped-enums -o ${PROJECT_BINARY_DIR}/generated ${keen_schema}
  COMMAND_ERROR_IS_FATAL ANY)
set_source_files_properties(io/graph/binary.cc PROPERTIES COMPILE_OPTIONS "-isystem;${PROJECT_BINARY_DIR}/generated")

# A call inside the library goes straight to its target. Products and sums are fused only where a
# kernel asks, so that the compiler's choices do not change results.
target_compile_options(keen PRIVATE
  -fno-semantic-interposition -fvisibility-inlines-hidden -fno-plt -ffp-contract=off)
target_link_options(keen PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
# Nearly every source parses these. None is Keen's, so an edit rebuilds no more than it must.
# The builds with sanitisers go without, and so show an #include that is missing.
if(NOT KEEN_SANITIZE)
  target_precompile_headers(keen PRIVATE <algorithm> <array> <atomic> <chrono> <cmath> <functional>
    <map> <memory> <mutex> <optional> <ostream> <span> <string> <unordered_map> <vector>
    <fmt/format.h> <fmt/ranges.h>)
endif()

if(keen_has_cuda)
  target_link_libraries(keen PRIVATE keen_cuda_headers)
  target_compile_definitions(keen_headers INTERFACE KEEN_HAS_CUDA)
endif()

if(dnnl_FOUND)
  target_compile_definitions(keen PRIVATE KEEN_HAS_ONEDNN)
  target_link_libraries(keen PRIVATE DNNL::dnnl)
else()
  message(NOTICE "keen: building without oneDNN 3. Everything works, but float32 convolutions "
                 "take up to about 2.5 times as long; see docs/performance.md.")
endif()

# The library keen::distributed. It links neither MPI nor NCCL, but needs their headers to load them.
# Without mpi.h it can only be a group of one.

set(KEEN_MPI_ROOT "" CACHE PATH "One more prefix in which to look for Open MPI")
set(KEEN_NCCL_ROOT "" CACHE PATH "One more prefix in which to look for nccl.h")

find_path(KEEN_MPI_INCLUDE_DIR mpi.h HINTS ${KEEN_MPI_ROOT} ENV MPI_HOME
  PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi /usr/include/openmpi-${CMAKE_SYSTEM_PROCESSOR}
  PATH_SUFFIXES include)
set(keen_has_mpi "")
if(KEEN_MPI_INCLUDE_DIR)
  file(STRINGS ${KEEN_MPI_INCLUDE_DIR}/mpi.h keen_has_mpi REGEX "^#define OPEN_MPI 1")
endif()
set(keen_has_nccl OFF)
if(keen_has_mpi AND keen_has_cuda)
  find_path(KEEN_NCCL_INCLUDE_DIR nccl.h HINTS ${KEEN_NCCL_ROOT} ${keen_cuda_include_dirs} PATH_SUFFIXES include)
  set(keen_has_nccl ${KEEN_NCCL_INCLUDE_DIR})
endif()

foreach(entry distributed distributed.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${keen_include_dir}/keen/${entry} SYMBOLIC)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} distributed/*.cc)
if(keen_has_mpi)
  list(REMOVE_ITEM sources distributed/no_mpi.cc)
else()
  list(FILTER sources EXCLUDE REGEX ^distributed/mpi/)
endif()
if(keen_has_nccl)
  list(REMOVE_ITEM sources distributed/no_nccl.cc)
else()
  list(REMOVE_ITEM sources distributed/nccl.cc)
endif()

# core/place.cc knows this library by its name.
add_library(keen_distributed SHARED ${sources})
list(APPEND keen_parts distributed)
add_dependencies(keen_libraries keen_distributed)
target_link_libraries(keen_distributed
  PUBLIC keen
  PRIVATE absl::inlined_vector absl::strings ${CMAKE_DL_LIBS})
target_compile_options(keen_distributed PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden -fno-plt)
target_link_options(keen_distributed PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)

# Only these see the headers, so that nothing else is compiled again when they are installed.
if(keen_has_mpi)
  list(FILTER sources INCLUDE REGEX ^distributed/mpi/)
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -idirafter${KEEN_MPI_INCLUDE_DIR})
endif()
if(keen_has_nccl)
  set(keen_nccl_flags ${keen_cuda_include_dirs} ${KEEN_NCCL_INCLUDE_DIR})
  list(TRANSFORM keen_nccl_flags PREPEND -idirafter)
  set_property(SOURCE distributed/nccl.cc APPEND PROPERTY COMPILE_OPTIONS ${keen_nccl_flags})
endif()

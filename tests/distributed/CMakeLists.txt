# One program, which is run alone and under mpirun. ../cuda runs it on the simulated NCCL too.

file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
add_executable(distributed_test ${sources})
target_link_libraries(distributed_test PRIVATE keen_testing keen::distributed)
add_test(NAME distributed COMMAND distributed_test --gtest_brief=1)

add_executable(failing_rank failing_rank.cc)
target_link_libraries(failing_rank PRIVATE keen::distributed)
target_compile_options(failing_rank PRIVATE -O0)

set(keen_mpirun none)
if(keen_has_mpi)
  find_program(KEEN_MPIRUN mpirun HINTS ${KEEN_MPI_ROOT}/bin)
  set(keen_mpirun ${KEEN_MPIRUN})
  set_property(SOURCE pieces_test.cc PROPERTY COMPILE_OPTIONS -DKEEN_HAS_MPI -idirafter${KEEN_MPI_INCLUDE_DIR})
endif()
set(keen_with_ranks bash ${CMAKE_CURRENT_SOURCE_DIR}/with_ranks.sh ${keen_mpirun})
set(keen_mpirun ${keen_mpirun} PARENT_SCOPE)
set(keen_with_ranks ${keen_with_ranks} PARENT_SCOPE)

foreach(ranks 2 3 4)
  add_outside_test(distributed_${ranks} ${keen_with_ranks} ${ranks} $<TARGET_FILE:distributed_test> --gtest_brief=1)
endforeach()
add_outside_test(distributed_failures bash ${CMAKE_CURRENT_SOURCE_DIR}/failures_test.sh ${keen_mpirun} $<TARGET_FILE:failing_rank> cpu)
add_outside_test(distributed_jobs bash ${CMAKE_CURRENT_SOURCE_DIR}/jobs_test.sh ${keen_mpirun} ${PROJECT_BINARY_DIR}/bin)
if(NOT KEEN_SANITIZE)
  add_outside_test(distributed_network bash ${CMAKE_CURRENT_SOURCE_DIR}/network_test.sh ${keen_mpirun} ${PROJECT_BINARY_DIR}/bin)
endif()

add_executable(real_nccl_test real_nccl.cc)
target_link_libraries(real_nccl_test PRIVATE keen_testing keen::distributed)
if(keen_has_nccl)
  add_test(NAME cuda_nccl_symbols COMMAND real_nccl_test)
  set_tests_properties(cuda_nccl_symbols PROPERTIES LABELS cuda
    ENVIRONMENT KEEN_CUDA_PATH=${KEEN_NCCL_INCLUDE_DIR}/../lib:${KEEN_NCCL_INCLUDE_DIR}/../lib/${CMAKE_LIBRARY_ARCHITECTURE})
else()
  add_outside_test(cuda_nccl_symbols bash -c "echo 'skipped: there is no nccl.h' && exit 77")
endif()

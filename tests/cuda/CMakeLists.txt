# The CUDA backend with no card: on the simulator, and against NVIDIA's real compiler and libraries.
# All have the label `cuda`.

add_subdirectory(simulator)

file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
add_executable(cuda_test ${sources})
target_link_libraries(cuda_test PRIVATE keen_testing keen_sim_cuda keen_sim_nvrtc absl::hash absl::inlined_vector)
add_dependencies(cuda_test keen_simulator)

set(sources_dir ${CMAKE_CURRENT_BINARY_DIR}/sources)
set(cache KEEN_KERNEL_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernels)

add_test(NAME cuda_start COMMAND ${CMAKE_COMMAND} -E rm -rf ${sources_dir})
set_tests_properties(cuda_start PROPERTIES LABELS cuda FIXTURES_SETUP cuda_sources)

# It leaves the source of each kernel that it uses for cuda_nvrtc.
function(add_simulated_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set(variables KEEN_CUDA_PATH=${PROJECT_BINARY_DIR}/simulator KEEN_KERNEL_SOURCES=${sources_dir} ${cache}
    OMP_NUM_THREADS=1 ${test_ENVIRONMENT})
  set_tests_properties(${name} PROPERTIES LABELS cuda FIXTURES_REQUIRED cuda_sources ENVIRONMENT "${variables}")
  set(simulated_tests ${simulated_tests} ${name} PARENT_SCOPE)
endfunction()

add_simulated_test(cuda COMMAND cuda_test --gtest_brief=1)
add_simulated_test(cuda_device COMMAND gpu_test --gtest_brief=1 --gtest_filter=-Gpu/Streams* ENVIRONMENT KEEN_TEST_DEVICE=cuda)
add_simulated_test(cuda_tour COMMAND bash ${PROJECT_SOURCE_DIR}/tests/tools/tour_test.sh $<TARGET_FILE_DIR:devices>)
add_simulated_test(cuda_twins
  COMMAND cuda_test --gtest_brief=1 --gtest_filter=*Product*:*Convolution*:CudaTraining*
  ENVIRONMENT KEEN_CUDA_LIBRARIES=0 KEEN_SIM_SEED=1)
add_simulated_test(cuda_ops COMMAND keen_command selftest --device cuda --dtypes float32)
add_simulated_test(cuda_layers COMMAND interop_test --gtest_brief=1 --gtest_filter=Twins*:LossCurves*)
add_simulated_test(cuda_graphs COMMAND graph_test --gtest_brief=1 --gtest_filter=*Anywhere*
  ENVIRONMENT KEEN_TEST_DEVICE=cuda KEEN_SAMPLE_STEP=12 KEEN_PROGRAMS=12)
if(keen_has_onnx)
  add_simulated_test(cuda_onnx COMMAND onnx_test --gtest_brief=1 --gtest_filter=*Anywhere*
    ENVIRONMENT KEEN_TEST_DEVICE=cuda)
endif()
if(keen_has_images)
  add_simulated_test(cuda_images COMMAND images_test --gtest_brief=1 --gtest_filter=*Gpu*)
endif()
if(keen_has_nccl)
  foreach(ranks 2 3)
    add_simulated_test(cuda_nccl_${ranks} COMMAND ${keen_with_ranks} ${ranks} $<TARGET_FILE:distributed_test> --gtest_brief=1
      ENVIRONMENT KEEN_TEST_DEVICE=cuda KEEN_SIM_SEED=${ranks})
  endforeach()
  add_simulated_test(cuda_nccl_failures
    COMMAND bash ${PROJECT_SOURCE_DIR}/tests/distributed/failures_test.sh ${keen_mpirun} $<TARGET_FILE:failing_rank> cuda)
endif()
# The rest is for the kernels and for others' libraries, which no sanitiser sees into.
if(KEEN_SANITIZE)
  return()
endif()

add_simulated_test(cuda_ops_share COMMAND keen_command selftest --device cuda:1 --share 0.08 --seed 1
  ENVIRONMENT KEEN_SIM_SEED=1 KEEN_CUDA_CACHE=0)
add_simulated_test(cuda_ops_wide COMMAND keen_command selftest --device cuda --share 0.03 --seed 2 --wide-indices
  ENVIRONMENT KEEN_SIM_SEED=2 KEEN_CUDA_LIBRARIES=0)

file(GLOB sources CONFIGURE_DEPENDS real/*_test.cc)
add_executable(cuda_real_test ${sources})
target_link_libraries(cuda_real_test PRIVATE keen_testing keen_cuda_headers absl::hash absl::inlined_vector)
find_file(KEEN_CUDA_STUB libcuda.so PATHS ${KEEN_cuda_DIR}/../lib/stubs ${KEEN_cuda_DIR}/../lib64/stubs NO_DEFAULT_PATH)
target_compile_definitions(cuda_real_test PRIVATE KEEN_CUDA_STUB="${KEEN_CUDA_STUB}")

set(real ${cache})
if(KEEN_GPU_TOOLS)
  list(APPEND real CUDA_HOME=${KEEN_GPU_TOOLS})
endif()
add_test(NAME cuda_nvrtc COMMAND cuda_real_test --gtest_filter=Nvrtc*)
add_test(NAME cuda_libraries COMMAND cuda_real_test --gtest_filter=-Nvrtc*)
set_tests_properties(cuda_nvrtc cuda_libraries PROPERTIES LABELS cuda SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]"
  ENVIRONMENT "${real};KEEN_TEST_SOURCES=${sources_dir}")
set_tests_properties(cuda_nvrtc PROPERTIES DEPENDS "${simulated_tests}" PROCESSORS 2)

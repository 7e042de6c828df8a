# The HIP backend with no card: on the simulator, and against AMD's real compiler, runtime and headers.
# All have the label `hip`.

add_executable(hip_test simulated_test.cc)
target_link_libraries(hip_test PRIVATE keen_testing keen_sim_cuda)
add_dependencies(hip_test keen_simulator)

set(sources_dir ${CMAKE_CURRENT_BINARY_DIR}/sources)
set(cache KEEN_KERNEL_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernels)
add_test(NAME hip_start COMMAND ${CMAKE_COMMAND} -E rm -rf ${sources_dir})
set_tests_properties(hip_start PROPERTIES LABELS hip FIXTURES_SETUP hip_sources)

# It leaves the source of each kernel that it uses for hip_hiprtc.
function(add_hip_test name wavefront)
  add_test(NAME ${name} COMMAND ${ARGN})
  set(variables KEEN_HIP_PATH=${PROJECT_BINARY_DIR}/simulator KEEN_CUDA_PATH=/nowhere KEEN_TEST_DEVICE=hip
    KEEN_SIM_WAVE=${wavefront} KEEN_KERNEL_SOURCES=${sources_dir}/${wavefront} ${cache} OMP_NUM_THREADS=1)
  set_tests_properties(${name} PROPERTIES LABELS hip FIXTURES_REQUIRED hip_sources ENVIRONMENT "${variables}")
  set(hip_tests ${hip_tests} ${name} PARENT_SCOPE)
endfunction()

add_hip_test(hip 64 hip_test --gtest_brief=1)
add_hip_test(hip_device 32 gpu_test --gtest_brief=1)
if(KEEN_SANITIZE)
  return()
endif()

# The ops whose threads exchange values, and a share of the rest.
add_hip_test(hip_wavefronts 64 keen_command selftest --device hip --dtypes float32
  --filter "^(sum|argmax|cumsum|softmax|layer_norm|batch_norm)$")
add_hip_test(hip_ops 64 keen_command selftest --device hip:1 --share 0.005 --seed 3)

add_executable(hip_real_test real_test.cc)
target_link_libraries(hip_real_test PRIVATE keen_testing)
add_test(NAME hip_hiprtc COMMAND hip_real_test)
set(real ${cache} KEEN_TEST_SOURCES=${sources_dir})
if(KEEN_ROCM_ROOT)
  list(APPEND real ROCM_PATH=${KEEN_ROCM_ROOT})
endif()
set_tests_properties(hip_hiprtc PROPERTIES ENVIRONMENT "${real}" DEPENDS "${hip_tests}")

# Here it only gives the linters its flags. The test compiles it with the headers.
add_library(hip_header_check OBJECT EXCLUDE_FROM_ALL header_check.cc)
target_link_libraries(hip_header_check PRIVATE keen_headers)
if(KEEN_HIP_HEADERS)
  add_test(NAME hip_headers COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -DKEEN_NEEDS_HIP_HEADERS
    -I${keen_include_dir} -isystem ${KEEN_HIP_HEADERS} ${CMAKE_CURRENT_SOURCE_DIR}/header_check.cc)
else()
  add_test(NAME hip_headers COMMAND ${CMAKE_COMMAND} -E echo "[  SKIPPED ] KEEN_HIP_HEADERS is not set")
endif()
set_tests_properties(hip_hiprtc hip_headers PROPERTIES LABELS hip SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]")

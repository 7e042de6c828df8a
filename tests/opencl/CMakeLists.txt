# The OpenCL backend on a real runtime, which is PoCL unless the machine has another. All have the label
# `opencl`.

add_executable(opencl_test opencl_test.cc)
target_link_libraries(opencl_test PRIVATE keen_testing)

set(common KEEN_TEST_DEVICE=opencl KEEN_KERNEL_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernels
  POCL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/pocl OMP_NUM_THREADS=1)
if(KEEN_POCL_ROOT)
  list(APPEND common KEEN_OPENCL_PATH=${KEEN_POCL_ROOT}/lib)
endif()

function(add_opencl_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;ENVIRONMENT")
  add_outside_test(${name} bash ${CMAKE_CURRENT_SOURCE_DIR}/if_present.sh $<TARGET_FILE:keen_command> ${test_COMMAND})
  set(variables ${common} ${test_ENVIRONMENT})
  set_tests_properties(${name} PROPERTIES LABELS opencl ENVIRONMENT "${variables}")
endfunction()

set(selftest $<TARGET_FILE:keen_command> selftest --device opencl)
# With two devices of PoCL's, and the simulated ones, for the copies between any two.
add_opencl_test(opencl_device COMMAND $<TARGET_FILE:gpu_test> --gtest_brief=1
  ENVIRONMENT "POCL_DEVICES=cpu cpu" KEEN_CUDA_PATH=${PROJECT_BINARY_DIR}/simulator
              KEEN_HIP_PATH=${PROJECT_BINARY_DIR}/simulator KEEN_SIM_KEYS=0)
add_opencl_test(opencl COMMAND $<TARGET_FILE:opencl_test> --gtest_brief=1 --gtest_filter=OpenCl.*)
add_opencl_test(opencl_least COMMAND $<TARGET_FILE:opencl_test> --gtest_brief=1 --gtest_filter=Least*
  ENVIRONMENT KEEN_OPENCL_LEAST=1 KEEN_OPENCL_LIBRARIES=0 POCL_MAX_WORK_GROUP_SIZE=256)
add_opencl_test(opencl_ops COMMAND ${selftest} --share 0.01 --seed 4)
add_opencl_test(opencl_sorting COMMAND ${selftest} --dtypes float32 --filter "^(sort|tanh|erfinv)$")

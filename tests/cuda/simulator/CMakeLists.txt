# The simulator's libraries, under the names of NVIDIA's, in a folder for KEEN_CUDA_PATH.

find_package(Threads REQUIRED)
add_custom_target(keen_simulator)

# The target is keen_sim_<name>.
function(add_simulated_library name version)
  set(target keen_sim_${name})
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    SUFFIX .so.${version}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulator)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC keen_cuda_headers PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  # As a real driver, it is fast and not instrumented, whatever its client is. A sanitiser would
  # also lose track of the fibres' stacks.
  target_compile_options(${target} PRIVATE -O1 -fno-sanitize=all -fno-semantic-interposition)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic)
  if(NOT name STREQUAL cuda)
    target_link_libraries(${target} PUBLIC keen_sim_cuda)
  endif()
  add_dependencies(keen_simulator ${target})
endfunction()

add_simulated_library(cuda 1
  calls.cc dialect.cc driver_devices.cc driver_graphs.cc driver_kernels.cc driver_memory.cc
  driver_streams.cc faults.cc fibre.cc files.cc grid.cc handles.cc image.cc memory.cc numbers.cc operands.cc
  real_library.cc streams.cc)

add_simulated_library(nvrtc 13 nvrtc.cc)
target_compile_definitions(keen_sim_nvrtc PRIVATE KEEN_SIM_COMPILER="${CMAKE_CXX_COMPILER}")

add_simulated_library(nvtx3interop 1 nvtx.cc)

add_simulated_library(cublasLt 13 cublaslt.cc cublaslt_descriptors.cc cublaslt_product.cc)

add_simulated_library(cudnn 9
  cudnn.cc cudnn_convolution.cc cudnn_descriptors.cc cudnn_engines.cc cudnn_real.cc)

# HIP mirrors CUDA, so its two libraries only pass calls on. They are found by KEEN_HIP_PATH.
add_simulated_library(amdhip64 6 ../../hip/simulator/runtime.cc)
add_simulated_library(hiprtc 6 ../../hip/simulator/hiprtc.cc)
target_link_libraries(keen_sim_hiprtc PRIVATE keen_sim_nvrtc)
foreach(target keen_sim_amdhip64 keen_sim_hiprtc)
  target_include_directories(${target} PRIVATE ${keen_include_dir})
endforeach()

if(keen_has_nccl)
  add_simulated_library(nccl 2 nccl.cc)
  target_compile_options(keen_sim_nccl PRIVATE ${keen_nccl_flags})
endif()

# A program of its own, since Keen's tests must be able to run without these two libraries.
add_executable(simulated_libraries_test cublaslt_test.cc cudnn_test.cc)
target_link_libraries(simulated_libraries_test PRIVATE
  keen_sim_cublasLt keen_sim_cudnn GTest::gmock GTest::gtest_main)
target_compile_options(simulated_libraries_test PRIVATE -O0)
add_test(NAME simulated_libraries COMMAND simulated_libraries_test --gtest_brief=1)
add_test(NAME simulated_libraries_alone COMMAND simulated_libraries_test --gtest_brief=1)
set_tests_properties(simulated_libraries simulated_libraries_alone PROPERTIES LABELS cuda)
set_tests_properties(simulated_libraries_alone PROPERTIES ENVIRONMENT "KEEN_SIM_REAL=0;KEEN_SIM_KEYS=0")

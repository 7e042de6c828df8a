# `bench` drives one worker process for each side. LibTorch brings an OpenMP runtime and a oneDNN of
# its own, so it could not share a process with Keen without slowing one of the two.

add_library(bench_worker OBJECT EXCLUDE_FROM_ALL worker.cc)

# Keen's side of the bundle's table, whose driver and peer are in Python.
add_executable(bench_gpu EXCLUDE_FROM_ALL gpu/keen_side.cc)
target_link_libraries(bench_gpu PRIVATE bench_worker keen::keen)

# How fast files load. It has no peer, and writes its own files.
add_executable(bench_files EXCLUDE_FROM_ALL files.cc)
target_link_libraries(bench_files PRIVATE keen::keen)

add_executable(bench_graphs EXCLUDE_FROM_ALL graphs.cc)
target_link_libraries(bench_graphs PRIVATE keen::keen)

add_executable(bench_whole EXCLUDE_FROM_ALL whole_kernels.cc)
target_link_libraries(bench_whole PRIVATE keen::keen)

add_executable(bench_limits EXCLUDE_FROM_ALL limits.cc)
target_include_directories(bench_limits PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(bench_limits PRIVATE bench_worker keen::keen hwy::hwy OpenMP::OpenMP_CXX)

# For --ranks, whose driver and peer are in Python.
add_executable(bench_ranks EXCLUDE_FROM_ALL ranks/keen_side.cc)
target_include_directories(bench_ranks PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(bench_ranks PRIVATE keen::distributed)

# For --llama, whose driver is in Python.
if(keen_has_models)
  add_executable(bench_llama EXCLUDE_FROM_ALL llama/keen_side.cc)
  target_link_libraries(bench_llama PRIVATE keen::models)
endif()

set(KEEN_LIBTORCH "" CACHE PATH "A prefix with LibTorch, the benchmarks' peer")
if(NOT KEEN_LIBTORCH)
  return()
endif()
find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)

add_executable(bench EXCLUDE_FROM_ALL driver.cc table.cc worker_process.cc)
target_link_libraries(bench PRIVATE benchmark::benchmark CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

function(add_workers prefix suffix)
  add_executable(${prefix}_keen EXCLUDE_FROM_ALL keen_${suffix}.cc)
  target_link_libraries(${prefix}_keen PRIVATE bench_worker keen::keen)
  add_executable(${prefix}_libtorch EXCLUDE_FROM_ALL libtorch_${suffix}.cc)
  target_include_directories(${prefix}_libtorch SYSTEM PRIVATE
    ${KEEN_LIBTORCH}/include ${KEEN_LIBTORCH}/include/torch/csrc/api/include)
  target_link_libraries(${prefix}_libtorch PRIVATE
    bench_worker ${KEEN_LIBTORCH}/lib/libtorch_cpu.so ${KEEN_LIBTORCH}/lib/libc10.so)
endfunction()

add_workers(bench side)
add_workers(sweep sweep)

# For --onnx, whose peer is in Python.
if(keen_has_onnx)
  add_executable(onnx_keen EXCLUDE_FROM_ALL keen_onnx.cc)
  # As the peer's, its libraries are loaded before its memory is measured.
  target_link_libraries(onnx_keen PRIVATE bench_worker keen::onnx)
  target_link_options(onnx_keen PRIVATE LINKER:--no-as-needed)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/onnx_runtime.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/onnx_runtime SYMBOLIC)
endif()

add_custom_target(benchmarks DEPENDS bench bench_limits bench_keen bench_libtorch sweep_keen sweep_libtorch)

if(dnnl_FOUND)
  add_executable(bench_onednn EXCLUDE_FROM_ALL onednn_side.cc)
  target_link_libraries(bench_onednn PRIVATE bench_worker DNNL::dnnl)
  add_dependencies(benchmarks bench_onednn)
endif()

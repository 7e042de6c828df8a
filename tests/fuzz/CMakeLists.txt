add_library(keen_fuzz_targets OBJECT arguments.cc budget.cc calls.cc checksums.cc functions.cc graphs.cc
  scratch.cc targets.cc tensor_files.cc texts.cc)
target_link_libraries(keen_fuzz_targets PUBLIC keen_samples ZLIB::ZLIB)
target_compile_options(keen_fuzz_targets PRIVATE -O0)
target_compile_definitions(keen_fuzz_targets PRIVATE KEEN_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
foreach(part models onnx)
  if(keen_has_${part})
    string(TOUPPER ${part} name)
    target_link_libraries(keen_fuzz_targets PUBLIC keen::${part})
    target_compile_definitions(keen_fuzz_targets PRIVATE KEEN_FUZZES_${name})
  endif()
endforeach()

# The sanitisers need more address space than it allows.
if(NOT KEEN_SANITIZE)
  add_executable(damage_test damage_test.cc)
  target_link_libraries(damage_test PRIVATE keen_testing keen_fuzz_targets keen_samples)
  add_test(NAME damage COMMAND damage_test --gtest_brief=1)
endif()

file(GLOB libfuzzer ${KEEN_FUZZ_ROOT}/lib/clang/*/lib/linux/libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a)
if(KEEN_FUZZING AND KEEN_FUZZ_ROOT)
  add_executable(fuzzer fuzzer.cc mutators.cc)
  target_link_libraries(fuzzer PRIVATE keen_fuzz_targets keen_samples ${libfuzzer})
else()
  # A target only so that clang-tidy knows their flags.
  add_library(fuzzer_sources OBJECT EXCLUDE_FROM_ALL fuzzer.cc mutators.cc edges.cc)
  target_link_libraries(fuzzer_sources PRIVATE keen_samples)
endif()

# Makes the libraries tell libFuzzer which of their code has run. See tests/fuzz.

set(bridge tests/fuzz/edges.cc)
set_source_files_properties(${bridge} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
foreach(library keen keen_models keen_onnx)
  if(NOT TARGET ${library})
    continue()
  endif()
  get_target_property(sources ${library} SOURCES)
  if(NOT sources)
    continue()
  endif()
  # The kernels' loops would be slow, and no input chooses a GPU.
  list(FILTER sources EXCLUDE REGEX "^(device|ops/(cpu|gpu|cuda)|graph/gpu)/")
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -fsanitize-coverage=trace-pc)
  # What a reader compares its input with shows libFuzzer what to try.
  list(FILTER sources INCLUDE REGEX "^(io|models|onnx)/")
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -fsanitize-coverage=trace-cmp)
  target_sources(${library} PRIVATE ${bridge})
endforeach()

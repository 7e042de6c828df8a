# Keen's side of ./run conformance --onnx.
add_executable(onnx_worker worker.cc networks.cc op_table.cc)
target_link_libraries(onnx_worker PRIVATE keen_samples keen::onnx absl::function_ref)
target_compile_options(onnx_worker PRIVATE -O0)

file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
add_executable(onnx_test ${sources} models.cc)
target_link_libraries(onnx_test PRIVATE keen_testing keen::onnx ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
if(KEEN_SANITIZE)
  set_source_files_properties(models.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()
add_test(NAME onnx COMMAND onnx_test --gtest_brief=1)

set(tools ${PROJECT_SOURCE_DIR}/tests/tools)
add_outside_test(onnx_conformance bash ${tools}/onnx_conformance_test.sh $<TARGET_FILE:onnx_worker>)
add_outside_test(onnx_commands bash ${tools}/onnx_commands_test.sh $<TARGET_FILE_DIR:keen_command>)

# share/keen, from which `keen script` and `keen repl` run. A build has it as an installation does.

# Writes the settings of tools/launch to `file`. Paths may start with $PREFIX.
function(keen_write_settings file keen_compiler keen_fmt_library keen_dependencies)
  if(keen_has_cuda)
    set(keen_cuda_flag -DKEEN_HAS_CUDA)
  endif()
  file(READ ${PROJECT_SOURCE_DIR}/cmake/settings.sh.in settings)
  string(CONFIGURE "${settings}" settings @ONLY)
  file(GENERATE OUTPUT ${file} CONTENT "${settings}")
endfunction()

get_target_property(keen_fmt_folders fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
list(GET keen_fmt_folders 0 keen_fmt_folder)
set(keen_share_dir ${PROJECT_BINARY_DIR}/share/keen)
file(MAKE_DIRECTORY ${keen_share_dir}/third_party)
file(CREATE_LINK ${keen_fmt_folder}/fmt ${keen_share_dir}/third_party/fmt SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tools ${keen_share_dir}/tools SYMBOLIC)
keen_write_settings(${keen_share_dir}/settings.sh ${CMAKE_CXX_COMPILER} $<TARGET_SONAME_FILE:fmt::fmt>
  $<TARGET_FILE_DIR:fmt::fmt>:${KEEN_ONNX_ROOT}/lib)

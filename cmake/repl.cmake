# bin/keen-cling, through which ./run repl and the tests start cling.

# cling has a standard library of its own, so it is shown fmt's headers and none of their neighbours.
get_target_property(keen_fmt_folders fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
list(GET keen_fmt_folders 0 keen_fmt_folder)
set(keen_fmt_include_dir ${PROJECT_BINARY_DIR}/repl_include)
file(MAKE_DIRECTORY ${keen_fmt_include_dir})
file(CREATE_LINK ${keen_fmt_folder}/fmt ${keen_fmt_include_dir}/fmt SYMBOLIC)

set(keen_optional_libraries)
if(keen_has_images)
  set(keen_optional_libraries [[-l "$<TARGET_FILE:keen_images>"]])
endif()
if(keen_has_onnx)
  string(APPEND keen_optional_libraries [[ -l "$<TARGET_FILE:keen_onnx>"]])
endif()

file(READ ${CMAKE_CURRENT_LIST_DIR}/keen-cling.in keen_launcher)
string(CONFIGURE "${keen_launcher}" keen_launcher @ONLY)
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/keen-cling CONTENT "${keen_launcher}"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                      WORLD_EXECUTE)

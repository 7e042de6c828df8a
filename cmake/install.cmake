# What `cmake --install` and CPack lay out. docs/installing.md has the layout.

include(CMakePackageConfigHelpers)

set(keen_staging_dir ${PROJECT_BINARY_DIR}/installed)
set(keen_shared_targets keen)
foreach(part IN LISTS keen_parts)
  list(APPEND keen_shared_targets keen_${part})
endforeach()

add_custom_target(keen_installable ALL)
add_dependencies(keen_installable keen_command keen_repl)

# The tests use the libraries' insides, so the ones to install are linked again, to export less.
foreach(target IN LISTS keen_shared_targets)
  set(users keen_command keen_repl ${keen_shared_targets})
  list(REMOVE_ITEM users ${target})
  list(TRANSFORM users REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE user_files)
  set(exports ${keen_staging_dir}/${target}.map)
  add_custom_command(OUTPUT ${exports}
    COMMAND ${CMAKE_COMMAND} -E env NM=${CMAKE_NM}
            bash ${PROJECT_SOURCE_DIR}/tools/install/exports.sh ${exports} $<TARGET_FILE:${target}> ${user_files}
    DEPENDS ${target} ${users} ${PROJECT_SOURCE_DIR}/tools/install/exports.sh
    VERBATIM)
  add_library(${target}_public SHARED EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${target}> ${exports})
  get_target_property(libraries ${target} LINK_LIBRARIES)
  get_target_property(options ${target} LINK_OPTIONS)
  list(TRANSFORM libraries REPLACE "^keen$" keen_public)
  target_link_libraries(${target}_public PRIVATE ${libraries})
  target_link_options(${target}_public PRIVATE ${options} LINKER:--version-script=${exports})
  set_target_properties(${target}_public PROPERTIES OUTPUT_NAME ${target} LINKER_LANGUAGE CXX
    LIBRARY_OUTPUT_DIRECTORY ${keen_staging_dir} LINK_DEPENDS ${exports})
  add_dependencies(keen_installable ${target}_public ${target}_archive)
  list(APPEND keen_installed_targets ${target}_public ${target}_archive)
endforeach()
target_link_libraries(keen_public PUBLIC keen_headers)

# Where `cmake --build` was given only some targets.
string(CONFIGURE [[
  execute_process(COMMAND "@CMAKE_COMMAND@" --build "@CMAKE_BINARY_DIR@" --target keen_installable
    COMMAND_ERROR_IS_FATAL ANY)
]] build_the_rest @ONLY)
install(CODE "if(NOT EXISTS \"$<TARGET_FILE:keen_public>\" OR NOT EXISTS \"$<TARGET_FILE:keen_archive>\"
  OR NOT \"$<TARGET_FILE:keen_public>\" IS_NEWER_THAN \"$<TARGET_FILE:keen>\")\n${build_the_rest}endif()")

# The room in each file for the search path that finish_install.cmake gives it.
set(keen_search_path [[$ORIGIN/../lib:$ORIGIN/../lib/keen:$ORIGIN/../lib/keen/runtime]])
set_target_properties(${keen_installed_targets} keen_command keen_repl PROPERTIES INSTALL_RPATH ${keen_search_path})
install(TARGETS ${keen_installed_targets} keen_command keen_repl
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)

install(FILES tools/environment.sh DESTINATION share/keen/tools)
install(FILES tools/env/repl.txt DESTINATION share/keen/tools/env)
install(DIRECTORY tools/launch DESTINATION share/keen/tools USE_SOURCE_PERMISSIONS)
install(DIRECTORY tools/repl/runtime DESTINATION share/keen/tools/repl)
install(DIRECTORY docs tutorials DESTINATION share/doc/keen PATTERN CMakeLists.txt EXCLUDE)
install(FILES LICENSE README.md DESTINATION share/doc/keen)

# The headers must be those of the fmt that Keen was linked with, whatever else a machine has.
file(REAL_PATH ${keen_fmt_folder}/fmt keen_fmt_headers)
install(DIRECTORY ${keen_fmt_headers} DESTINATION share/keen/third_party)
keen_write_settings(${keen_staging_dir}/settings.sh ""
  [[$PREFIX/lib/keen/$<TARGET_SONAME_FILE_NAME:fmt::fmt>]] [[$PREFIX/lib/keen]])
install(FILES ${keen_staging_dir}/settings.sh DESTINATION share/keen)

write_basic_package_version_file(${keen_staging_dir}/keenConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${keen_staging_dir}/keenConfigVersion.cmake DESTINATION lib/cmake/keen)

string(CONFIGURE [[
  set(keen_source_dir "@PROJECT_SOURCE_DIR@")
  set(keen_staging_dir "@keen_staging_dir@")
  set(keen_version "@PROJECT_VERSION@")
  set(keen_parts "@keen_parts@")
  set(keen_has_cuda "@keen_has_cuda@")
  set(keen_prefers_static "@keen_prefers_static@")
  set(keen_search_path [=[@keen_search_path@]=])
  set(keen_fmt_file "$<TARGET_SONAME_FILE:fmt::fmt>")
  set(keen_compiled_in "@keen_fmt_headers@/format.h;@KEEN_FLATBUFFERS_INCLUDE_DIR@/flatbuffers/flatbuffers.h")
  set(keen_objdump "@CMAKE_OBJDUMP@")
  include("@PROJECT_SOURCE_DIR@/cmake/finish_install.cmake")
]] finish @ONLY)
install(CODE "${finish}")

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "An eager tensor runtime with autograd, in C++20")
set(CPACK_PACKAGE_DESCRIPTION "Libraries, headers, the keen command and the REPL.")
set(CPACK_PACKAGE_CONTACT "The Keen project")
set(CPACK_PACKAGE_FILE_NAME keen-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++ (>= 4:12)")
if(keen_fmt_folder STREQUAL /usr/include)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
else()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libc6)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(CPack)
endif()

# keen::static, keen::images_static and the like: the same objects, as archives. All of an
# archive is linked, since kernels and ops register themselves and no call names them.

# `shared` is a library, and `name` what follows keen:: for its static form.
function(keen_add_static shared name)
  add_library(${shared}_archive STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${shared}>)
  # An archive's objects alone would not wait for the library's build.
  add_dependencies(${shared}_archive ${shared})
  set_target_properties(${shared}_archive PROPERTIES
    OUTPUT_NAME ${shared} LINKER_LANGUAGE CXX ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/installed)
  get_target_property(libraries ${shared} LINK_LIBRARIES)
  list(REMOVE_ITEM libraries keen)
  target_link_libraries(${shared}_archive INTERFACE ${ARGN} PRIVATE ${libraries})

  add_library(${shared}_static INTERFACE)
  add_library(keen::${name} ALIAS ${shared}_static)
  target_link_libraries(${shared}_static INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,${shared}_archive>)
endfunction()

keen_add_static(keen static keen_headers)
foreach(part IN LISTS keen_parts)
  keen_add_static(keen_${part} ${part}_static keen_static)
endforeach()

# What a user links. Keen's own tests and tools always have the shared libraries.
set(keen_prefers_static OFF)
if(DEFINED BUILD_SHARED_LIBS AND NOT BUILD_SHARED_LIBS)
  set(keen_prefers_static ON)
endif()
set(suffix "")
if(keen_prefers_static AND NOT PROJECT_IS_TOP_LEVEL AND NOT KEEN_TESTS)
  set(suffix _static)
endif()
add_library(keen::keen ALIAS keen${suffix})
foreach(part IN LISTS keen_parts)
  add_library(keen::${part} ALIAS keen_${part}${suffix})
endforeach()

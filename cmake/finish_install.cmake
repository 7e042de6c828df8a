# Runs last when Keen is installed, with the variables that install.cmake sets. It does what depends
# on the built files: the public headers, the libraries to carry, and what tells users of them.

cmake_policy(VERSION 3.25)
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
set(root "$ENV{DESTDIR}${prefix}")

function(run_script output name)
  execute_process(COMMAND bash "${keen_source_dir}/tools/install/${name}" ${ARGN}
    OUTPUT_VARIABLE lines OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" ${output} "${lines}")
  return(PROPAGATE ${output})
endfunction()

# The libraries that `file` itself names, but for those that every C++ program has.
function(needs_of output file)
  execute_process(COMMAND "${keen_objdump}" -p "${file}" OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "NEEDED +[^\n]+" ${output} "${headers}")
  list(TRANSFORM ${output} REPLACE "NEEDED +" "")
  list(FILTER ${output} EXCLUDE REGEX "^(ld-|lib(c|m|dl|rt|pthread|stdc\\+\\+|gcc_s|keen)\\.so)")
  return(PROPAGATE ${output})
endfunction()

list(TRANSFORM keen_parts APPEND .h OUTPUT_VARIABLE tops)
run_script(headers public_headers.sh "${keen_source_dir}" keen.h ${tops})
foreach(header IN LISTS headers)
  get_filename_component(folder "include/keen/${header}" DIRECTORY)
  file(INSTALL "${keen_source_dir}/${header}" DESTINATION "${prefix}/${folder}" MESSAGE_NEVER)
endforeach()

list(TRANSFORM keen_parts PREPEND keen_ OUTPUT_VARIABLE names)
list(PREPEND names keen)
set(built)
foreach(name IN LISTS names)
  list(APPEND built "${keen_staging_dir}/lib${name}.so")
  needs_of(${name}_needs "${keen_staging_dir}/lib${name}.so")
endforeach()
# conda's compiler adds its own folder to each search path.
foreach(name IN LISTS names ITEMS keen_repl)
  file(RPATH_SET FILE "${root}/lib/lib${name}.so" NEW_RPATH "${keen_search_path}")
endforeach()
file(RPATH_SET FILE "${root}/bin/keen" NEW_RPATH "${keen_search_path}")

run_script(carried carry.sh "${root}" "${keen_fmt_file}" ${built} -- ${keen_compiled_in})
list(TRANSFORM carried PREPEND "${prefix}/")
list(APPEND CMAKE_INSTALL_MANIFEST_FILES ${carried})

get_filename_component(keen_fmt_name "${keen_fmt_file}" NAME)
list(JOIN keen_parts " " keen_components)
if(keen_has_cuda)
  set(keen_cuda_flag -DKEEN_HAS_CUDA)
  string(APPEND keen_components " cuda")
endif()
if(EXISTS "${root}/lib/keen/runtime")
  set(keen_runtime_flags [[ -L${libdir}/keen/runtime -l:libstdc++.so.6]])
endif()

function(fill template file)
  configure_file("${keen_source_dir}/cmake/${template}" "${root}/${file}" @ONLY NO_SOURCE_PERMISSIONS)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${prefix}/${file}")
  return(PROPAGATE CMAKE_INSTALL_MANIFEST_FILES)
endfunction()

fill(keenConfig.cmake.in lib/cmake/keen/keenConfig.cmake)
fill(keen.pc.in lib/pkgconfig/keen.pc)
foreach(part IN LISTS keen_parts)
  fill(keen-part.pc.in lib/pkgconfig/keen-${part}.pc)
endforeach()

# The library keen::models. It is apart from keen::keen, so that a program that downloads nothing and
# splits no text needs neither libcurl nor PCRE2.

set(keen_has_models ${KEEN_MODELS})
if(KEEN_MODELS)
  find_path(KEEN_CURL_INCLUDE_DIR curl/curl.h)
  find_library(KEEN_CURL_LIBRARY curl)
  find_path(KEEN_PCRE2_INCLUDE_DIR pcre2.h)
  find_library(KEEN_PCRE2_LIBRARY pcre2-8)
  if(NOT (KEEN_CURL_INCLUDE_DIR AND KEEN_CURL_LIBRARY AND KEEN_PCRE2_INCLUDE_DIR AND KEEN_PCRE2_LIBRARY))
    set(keen_has_models OFF)
    message(NOTICE "keen: building without <keen/models.h>, which needs libcurl and PCRE2; see docs/models.md.")
  endif()
endif()

if(NOT keen_has_models)
  file(REMOVE ${keen_include_dir}/keen/models ${keen_include_dir}/keen/models.h
              ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libkeen_models.so)
  return()
endif()

foreach(entry models models.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${keen_include_dir}/keen/${entry} SYMBOLIC)
endforeach()

file(GLOB keen_models_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} models/*.cc)
# core/place.cc knows this library by its name.
add_library(keen_models SHARED ${keen_models_sources})
list(APPEND keen_parts models)
add_dependencies(keen_libraries keen_models)
target_include_directories(keen_models SYSTEM PRIVATE ${KEEN_CURL_INCLUDE_DIR} ${KEEN_PCRE2_INCLUDE_DIR})
target_link_libraries(keen_models
  PUBLIC keen
  PRIVATE absl::cleanup absl::strings nlohmann_json::nlohmann_json ${KEEN_CURL_LIBRARY} ${KEEN_PCRE2_LIBRARY})
target_compile_options(keen_models PRIVATE
  -fno-semantic-interposition -fvisibility-inlines-hidden -fno-plt -ffp-contract=off)
target_link_options(keen_models PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)

# The library keen::images. It is apart from keen::keen, so that a program that reads no images
# needs none of the libraries for them.

set(keen_has_images ${KEEN_IMAGES})
if(KEEN_IMAGES)
  find_package(PNG 1.6.32 QUIET)
  find_package(JPEG QUIET)
  find_path(KEEN_EXIF_INCLUDE_DIR libexif/exif-data.h)
  find_library(KEEN_EXIF_LIBRARY exif)
  set(missing)
  if(NOT PNG_FOUND)
    list(APPEND missing libpng)
  endif()
  if(NOT JPEG_FOUND)
    list(APPEND missing libjpeg-turbo)
  endif()
  if(NOT KEEN_EXIF_INCLUDE_DIR OR NOT KEEN_EXIF_LIBRARY)
    list(APPEND missing libexif)
  endif()
  if(missing)
    set(keen_has_images OFF)
    list(JOIN missing ", " missing)
    message(NOTICE "keen: building without <keen/images.h>, which needs ${missing}; "
                   "see docs/images.md.")
  endif()
endif()

# All that a script or the REPL may use.
add_custom_target(keen_libraries)
add_dependencies(keen_libraries keen)

if(NOT keen_has_images)
  file(REMOVE ${keen_include_dir}/keen/images ${keen_include_dir}/keen/images.h
              ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libkeen_images.so)
  return()
endif()

foreach(entry images images.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${keen_include_dir}/keen/${entry} SYMBOLIC)
endforeach()

file(GLOB keen_images_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} images/*.cc)
# core/place.cc knows this library by its name.
add_library(keen_images SHARED ${keen_images_sources})
list(APPEND keen_parts images)
add_dependencies(keen_libraries keen_images)
target_include_directories(keen_images SYSTEM PRIVATE ${KEEN_EXIF_INCLUDE_DIR})
target_link_libraries(keen_images
  PUBLIC keen
  PRIVATE absl::function_ref hwy::hwy JPEG::JPEG PNG::PNG ${KEEN_EXIF_LIBRARY})
target_compile_options(keen_images PRIVATE
  -fno-semantic-interposition -fvisibility-inlines-hidden -fno-plt -ffp-contract=off)
target_link_options(keen_images PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)

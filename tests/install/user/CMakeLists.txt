# A user's project. It takes Keen from a git URL if it is given one, and else finds it installed.
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)

if(KEEN_URL)
  include(FetchContent)
  FetchContent_Declare(keen GIT_REPOSITORY ${KEEN_URL} GIT_TAG ${KEEN_COMMIT})
  FetchContent_MakeAvailable(keen)
else()
  find_package(keen 0.1 REQUIRED COMPONENTS static ${WANTED} OPTIONAL_COMPONENTS images models onnx)
endif()
add_compile_options(-Wall -Wextra -Werror)

add_executable(run_graph run_graph.cc)
target_link_libraries(run_graph PRIVATE keen::keen)
add_executable(run_graph_static run_graph.cc)
target_link_libraries(run_graph_static PRIVATE keen::static)

if(keen_images_FOUND AND keen_models_FOUND AND keen_onnx_FOUND)
  add_executable(parts parts.cc)
  target_link_libraries(parts PRIVATE keen::distributed keen::images keen::models keen::onnx)
  add_executable(parts_static parts.cc)
  target_link_libraries(parts_static PRIVATE
    keen::distributed_static keen::images_static keen::models_static keen::onnx_static)
endif()

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/main_job.cc)
  add_executable(main_job main_job.cc)
  target_link_libraries(main_job PRIVATE keen::distributed)
endif()

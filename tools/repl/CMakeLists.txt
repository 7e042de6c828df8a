# The REPL's side of cling, which tools/launch/repl.sh starts.

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(keen_repl SHARED ${sources})
target_include_directories(keen_repl PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(keen_repl PUBLIC keen PRIVATE absl::cleanup)
# The work is cling's, and regular expressions are slow to optimise.
target_compile_options(keen_repl PRIVATE -O1)

# What is compiled on first use is a target only so that clang-tidy knows its flags.
set(KEEN_CLING_ROOT "" CACHE PATH "The prefix of cling 1.2, for the linter")
if(KEEN_CLING_ROOT)
  file(GLOB sources CONFIGURE_DEPENDS runtime/*.cc)
  add_library(keen_repl_runtime OBJECT EXCLUDE_FROM_ALL ${sources})
  target_include_directories(keen_repl_runtime SYSTEM PRIVATE ${KEEN_CLING_ROOT}/include)
endif()

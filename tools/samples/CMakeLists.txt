# The sample table, which the `keen` command shares with the tests.

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(keen_samples OBJECT ${sources})
target_include_directories(keen_samples PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(keen_samples PUBLIC keen)
# The work is the library's, and the table compiles in half the time unoptimised.
target_compile_options(keen_samples PRIVATE -O0)

find_package(CLI11 REQUIRED)

add_executable(fashion_mnist fashion_mnist.cc)
target_link_libraries(fashion_mnist PRIVATE keen::keen CLI11::CLI11)

# A stranger's project, built against an installed layerops: from C, from C++ and through pkg-config.
cmake_minimum_required(VERSION 3.25)
project(outside C CXX)
enable_testing()
add_compile_options(-Wall -Wextra -Werror)

find_package(layerops 0.1 REQUIRED)
add_subdirectory(../../examples examples)

add_executable(from_cpp from_cpp.cpp)
target_link_libraries(from_cpp PRIVATE layerops::layerops)
add_test(NAME from_cpp COMMAND from_cpp $<TARGET_FILE:row_norm>)

find_package(PkgConfig REQUIRED)
pkg_check_modules(by_pkg_config REQUIRED IMPORTED_TARGET layerops)
add_executable(pooling_by_pkg_config ../../examples/pooling.c)
target_link_libraries(pooling_by_pkg_config PRIVATE PkgConfig::by_pkg_config)
add_test(NAME pkg_config COMMAND pooling_by_pkg_config)

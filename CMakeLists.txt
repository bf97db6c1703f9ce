cmake_minimum_required(VERSION 3.25)
file(STRINGS include/layerops/layerops.h version_line REGEX "define LOPS_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(layerops VERSION ${version} LANGUAGES C)

option(LAYEROPS_PYTHON "Build the Python extension" OFF)
option(LAYEROPS_CUDA "Build the CUDA module if there is a usable nvcc" ON)
option(LAYEROPS_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Tasks share one signature, and declarations name only the fields that they need.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-unused-parameter;-Wno-missing-field-initializers>")

include(cmake/Dependencies.cmake)
find_package(Threads REQUIRED)

add_library(layerops_headers INTERFACE)
target_include_directories(layerops_headers INTERFACE include)
target_include_directories(layerops_headers SYSTEM INTERFACE "${DLPACK_INCLUDE_DIR}")

add_library(layerops_internal INTERFACE)
target_link_libraries(layerops_internal INTERFACE layerops_headers)
target_include_directories(layerops_internal INTERFACE .)
target_compile_definitions(layerops_internal INTERFACE _GNU_SOURCE)

file(GLOB sources CONFIGURE_DEPENDS runtime/*.c ops/*.c kernels/cpu/common/*.c kernels/cpu/simd/*.c)
add_library(layerops SHARED ${sources})
add_library(layerops::layerops ALIAS layerops)
target_link_libraries(layerops PUBLIC layerops_headers PRIVATE layerops_internal Threads::Threads m ${CMAKE_DL_LIBS})
# The pool's threads outlive a dlclose, so their code must too.
target_link_options(layerops PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map,-z,nodelete,-Bsymbolic-functions")
# As one unit, the runtime's small functions inline into a call, which a tiny op notices.
option(LAYEROPS_UNITY "Compile sources together; turn it off to rebuild single files quickly" ON)
set_target_properties(layerops PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
file(GLOB runtime_sources runtime/*.c)
if(LAYEROPS_UNITY)
  set_source_files_properties(${runtime_sources} PROPERTIES UNITY_GROUP runtime)
endif()
include(cmake/CpuKernels.cmake)

file(GLOB cuda_sources CONFIGURE_DEPENDS kernels/cuda/*.cu)
if(LAYEROPS_CUDA)
  include(cmake/Cuda.cmake)
endif()

if(LAYEROPS_PYTHON)
  add_subdirectory(bindings/python)
else()
  set_target_properties(layerops PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
endif()

set(openblas_path "${OPENBLAS_LIBRARY}")
if(LAYEROPS_PYTHON AND openblas_is_private)
  set(openblas_path "$ORIGIN/${bundled_openblas}")
endif()
set_source_files_properties(kernels/cpu/common/openblas.c PROPERTIES COMPILE_DEFINITIONS
  "OPENBLAS_PATH=\"${openblas_path}\";OPENBLAS_PREFIX=\"${openblas_prefix}\";OPENBLAS_IS_PRIVATE=${openblas_is_private}")

if(LAYEROPS_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND AND NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(tests/cuda)
  endif()
  add_subdirectory(examples)
endif()

# Generates frames.h, the struct in which each kernel receives its call, from the declarations.
# The generator runs during the build, so it takes this machine's compiler and none of the
# build's flags. The header keeps its date unless it changes, and then no kernel is rebuilt.

separate_arguments(host_compiler NATIVE_COMMAND "${CMAKE_C_COMPILER_ARG1}") # as in `zig cc`
list(PREPEND host_compiler "${CMAKE_C_COMPILER}")
if(CMAKE_CROSSCOMPILING OR APPLE) # whose own compiler finds the SDK only through cc
  set(host_compiler cc)
endif()
set(generated "${PROJECT_BINARY_DIR}/generated")
set(generator_sources tools/write_frames.c base/error.c runtime/declare.c runtime/expr.c ${op_sources})
file(GLOB generator_headers base/*.h ops/*.h runtime/*.h include/layerops/*.h)
file(MAKE_DIRECTORY "${generated}")
# Windows needs the generator's suffix, and the others do not mind it.
add_custom_command(
  OUTPUT "${generated}/frames.new" BYPRODUCTS "${generated}/frames.h"
  COMMAND ${host_compiler} -I . -I include -idirafter "${DLPACK_INCLUDE_DIR}" ${generator_sources}
          -o "${generated}/write_frames.exe" -lm
  COMMAND "${generated}/write_frames.exe" "${generated}/frames.new"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${generated}/frames.new" "${generated}/frames.h"
  DEPENDS ${generator_sources} ${generator_headers}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMENT "Generating frames.h" VERBATIM)
add_custom_target(frames DEPENDS "${generated}/frames.new")

# What a target with kernels links.
add_library(layerops_kernel INTERFACE)
target_link_libraries(layerops_kernel INTERFACE layerops_internal)
target_include_directories(layerops_kernel INTERFACE "${PROJECT_BINARY_DIR}")
add_dependencies(layerops_kernel frames)

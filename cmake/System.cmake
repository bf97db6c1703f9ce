# The sources, names and linker's options that differ between systems.

set(extension_suffix .abi3.so)
if(LINUX)
  set(system_sources linux.c cgroups.c posix.c)
  # The pool's threads outlive a dlclose, so their code must too.
  set(system_link_options "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map,-z,nodelete,-Bsymbolic-functions")
  set(own_folder "$ORIGIN")
elseif(APPLE)
  set(system_sources macos.c posix.c)
  set(own_folder "@loader_path")
elseif(WIN32 AND MINGW AND CMAKE_C_COMPILER_ID STREQUAL Clang)
  # MSVC has no vector extensions, and MinGW's GCC misaligns the vectors that it spills.
  set(system_sources windows.c)
  set(extension_suffix .pyd)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}") # where programs find the DLL
else()
  message(FATAL_ERROR "layerops builds on Linux, on macOS, and on Windows with --toolchain cmake/windows.cmake")
endif()
list(TRANSFORM system_sources PREPEND "${PROJECT_SOURCE_DIR}/base/system/")

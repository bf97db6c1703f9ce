# Cross-compiles for macOS on Arm. A Mac needs none of this: it has Apple's compiler.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_target aarch64-macos.11.0)
include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")
# Apple's tools would edit a library as it is installed, so it is linked in its final form.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_NAME_TOOL true CACHE STRING "")
set(CMAKE_STRIP "" CACHE STRING "")
# Zig's runtime has functions that Apple's lacks, so a call to one must not link.
set(CMAKE_SHARED_LINKER_FLAGS_INIT -rtlib=none)
# Zig links no bundles, and Python loads a library just as well.
set(CMAKE_MODULE_LINKER_FLAGS_INIT -shared)

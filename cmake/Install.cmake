# The library, its headers and its packages for CMake and pkg-config: for a prefix, or in the wheel.

if(LINUX OR NOT LAYEROPS_PYTHON) # elsewhere a wheel's library has its plain name, for -llayerops
  set_target_properties(layerops PROPERTIES SOVERSION ${abi_version})
endif()
if(LAYEROPS_PYTHON)
  set(CMAKE_INSTALL_LIBDIR layerops/lib)
  set(CMAKE_INSTALL_BINDIR layerops) # a DLL is found beside the extension
  set(CMAKE_INSTALL_INCLUDEDIR layerops/include)
  set(dlpack_folder "") # get_include() is one folder
else()
  set(dlpack_folder /layerops/external) # where it hides no other copy
  set_target_properties(layerops PROPERTIES VERSION ${PROJECT_VERSION})
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(DIRECTORY include/layerops TYPE INCLUDE PATTERN mpi.h EXCLUDE)
install(FILES "${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}${dlpack_folder}/dlpack")
target_include_directories(layerops_headers INTERFACE "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>"
                                                      "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}${dlpack_folder}>")
set_target_properties(layerops_headers PROPERTIES EXPORT_NAME headers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/layerops")
if(LAYEROPS_PYTHON AND LINUX)
  # A wheel holds no symbolic links, so -llayerops finds a linker script. No loader takes that.
  install(TARGETS layerops layerops_headers EXPORT layeropsTargets LIBRARY NAMELINK_SKIP)
  file(WRITE "${PROJECT_BINARY_DIR}/wheel/liblayerops.so" "INPUT(liblayerops.so.${abi_version})\n")
  install(FILES "${PROJECT_BINARY_DIR}/wheel/liblayerops.so" TYPE LIB)
else()
  install(TARGETS layerops layerops_headers EXPORT layeropsTargets)
endif()
install(EXPORT layeropsTargets NAMESPACE layerops:: DESTINATION "${package_folder}")
if(TARGET layerops_cuda)
  install(TARGETS layerops_cuda DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
if(NOT LAYEROPS_PYTHON) # the wheel reaches MPI through mpi4py
  install(FILES include/layerops/mpi.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/layerops")
endif()
if(TARGET layerops_mpi AND NOT LAYEROPS_PYTHON)
  set_target_properties(layerops_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS layerops_mpi EXPORT layeropsMpiTargets)
  install(EXPORT layeropsMpiTargets NAMESPACE layerops:: DESTINATION "${package_folder}")
endif()

write_basic_package_version_file(layeropsConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/layeropsConfig.cmake "${PROJECT_BINARY_DIR}/layeropsConfigVersion.cmake"
        DESTINATION "${package_folder}")

# Relative to the file itself, since the prefix may be chosen as late as the installation.
file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/layerops.pc.in layerops.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/layerops.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

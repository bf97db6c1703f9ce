# What `cmake --install` gives. The wheel has rules of its own, in bindings/python.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# DLPack's header goes in a folder of ours, where it hides no other copy.
set(dlpack_folder "${CMAKE_INSTALL_INCLUDEDIR}/layerops/external")
install(DIRECTORY include/layerops TYPE INCLUDE)
install(FILES "${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h" DESTINATION "${dlpack_folder}/dlpack")
target_include_directories(layerops_headers INTERFACE "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>"
                                                      "$<INSTALL_INTERFACE:${dlpack_folder}>")
set_target_properties(layerops_headers PROPERTIES EXPORT_NAME headers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/layerops")
install(TARGETS layerops layerops_headers EXPORT layeropsTargets)
install(EXPORT layeropsTargets NAMESPACE layerops:: DESTINATION "${package_folder}")
if(TARGET layerops_cuda)
  install(TARGETS layerops_cuda DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
if(TARGET layerops_mpi)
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

# layerops::layerops, layerops::headers for a plugin, and with the component mpi, layerops::mpi.
include("${CMAKE_CURRENT_LIST_DIR}/layeropsTargets.cmake")

if(mpi IN_LIST layerops_FIND_COMPONENTS)
  include(CMakeFindDependencyMacro)
  find_dependency(MPI COMPONENTS C)
  include("${CMAKE_CURRENT_LIST_DIR}/layeropsMpiTargets.cmake" OPTIONAL)
  if(NOT TARGET layerops::mpi)
    set(layerops_FOUND FALSE)
    set(layerops_NOT_FOUND_MESSAGE "layerops was built without MPI")
  endif()
endif()

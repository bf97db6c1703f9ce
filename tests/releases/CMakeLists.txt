# Holds this build to each release that has a folder here: to its recorded ABI, and to its C
# programs, which are compiled against that release's headers and run with today's library.

add_test_program(print_abi print_abi.c)
set(libraries $<TARGET_FILE:layerops>)
if(TARGET layerops_mpi)
  list(APPEND libraries $<TARGET_FILE:layerops_mpi>)
endif()
add_test(NAME abi COMMAND "${CMAKE_COMMAND}" "-DPRINTER=${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:print_abi>"
         -DNM=${CMAKE_NM} "-DLIBRARIES=${libraries}" -DOUTPUT=${PROJECT_BINARY_DIR}/abi.txt
         -P "${CMAKE_CURRENT_SOURCE_DIR}/abi.cmake")

add_test_program(call_row_norm call_row_norm.c)

file(GLOB archives CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */c_sources.tar.gz)
foreach(archive IN LISTS archives)
  cmake_path(GET archive PARENT_PATH release)
  set(old "${CMAKE_CURRENT_BINARY_DIR}/${release}")
  file(ARCHIVE_EXTRACT INPUT "${CMAKE_CURRENT_SOURCE_DIR}/${archive}" DESTINATION "${old}")
  # A target's own include folders come before those of the libraries that it links.
  function(link_as_released target)
    target_include_directories(${target} PRIVATE "${old}/include" "${old}")
    target_link_libraries(${target} PRIVATE ${ARGN} m)
  endfunction()

  add_executable(pooling_${release} "${old}/examples/pooling.c")
  link_as_released(pooling_${release} layerops)
  add_pooling_test(release_${release}_example pooling_${release})

  add_library(row_norm_${release} MODULE "${old}/examples/row_norm.c")
  link_as_released(row_norm_${release} layerops_headers)
  add_test(NAME release_${release}_plugin COMMAND call_row_norm $<TARGET_FILE:row_norm_${release}>)

  if(TARGET layerops_mpi)
    add_executable(mpi_${release} "${old}/tests/c/mpi_test.c")
    link_as_released(mpi_${release} layerops_mpi)
    add_mpi_test(release_${release}_mpi mpi_${release} 2)
  endif()
endforeach()

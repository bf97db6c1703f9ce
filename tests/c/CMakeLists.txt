set(LAYEROPS_TRIALS 100 CACHE STRING "Conformance trials for each op and type")
option(LAYEROPS_EMULATED_UNITS "Also run conformance on the stand-in for the matrix units" ON)

function(add_test_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE layerops layerops_internal Threads::Threads m ${CMAKE_DL_LIBS})
endfunction()

# Trials are drawn from the parsed declarations, so they need the evaluator of those.
add_library(trials OBJECT conformance/trial.c conformance/tensor.c conformance/run.c ../../runtime/expr.c)
file(GLOB references CONFIGURE_DEPENDS reference/*.c)
add_library(conformance_runner OBJECT conformance/main.c conformance/checks.c conformance/error_model.c
            conformance/gradient.c conformance/shapes.c conformance/scaling.c conformance/conditioning.c
            conformance/long_sums.c conformance/cancel.c ${references})
list(TRANSFORM references REPLACE ".*/(.*)[.]c" "\\1" OUTPUT_VARIABLE families)
set(families ${families} PARENT_SCOPE)
target_link_libraries(trials PRIVATE layerops_internal)
target_link_libraries(conformance_runner PRIVATE layerops_internal)

set_property(SOURCE conformance/on_cpu.c PROPERTY COMPILE_DEFINITIONS ${openblas_definitions})
if(CMAKE_C_FLAGS MATCHES sanitize)
  set_property(SOURCE conformance/on_cpu.c APPEND PROPERTY COMPILE_DEFINITIONS IS_SANITIZED)
endif()
add_test_program(conformance conformance/on_cpu.c)
add_test_program(numerics_test conformance/on_cpu.c numerics_test.c)
target_link_libraries(conformance PRIVATE conformance_runner trials)
target_link_libraries(numerics_test PRIVATE trials)
function(add_conformance isa)
  set(names numerics_${isa})
  add_test(NAME numerics_${isa} COMMAND numerics_test)
  foreach(family IN LISTS ARGN)
    list(APPEND names conformance_${isa}_${family})
    add_test(NAME conformance_${isa}_${family} COMMAND conformance ${LAYEROPS_TRIALS} ${family})
  endforeach()
  # A CPU that lacks the instruction set skips it.
  set_tests_properties(${names} PROPERTIES ENVIRONMENT LAYEROPS_ISA=${isa} SKIP_RETURN_CODE 77)
endfunction()

foreach(isa IN LISTS isas)
  add_conformance(${isa} ${families})
endforeach()
set(families_on_units cholesky decoder distance encoder kernel_matrix product)
if(LAYEROPS_EMULATED_UNITS)
  add_conformance(amx-emulated ${families_on_units})
endif()
if(avx512 IN_LIST isas)
  add_conformance(amx ${families_on_units})
endif()
if(LINUX AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 11)
  add_test_program(matrix_units_test matrix_units_test.c)
  add_test(NAME matrix_units COMMAND matrix_units_test)
  set_tests_properties(matrix_units PROPERTIES SKIP_RETURN_CODE 77)
endif()

add_test(NAME unknown_isa COMMAND conformance)
set_tests_properties(unknown_isa PROPERTIES ENVIRONMENT LAYEROPS_ISA=mmx
                                            PASS_REGULAR_EXPRESSION "mmx.*this machine runs only: [a-z]")

add_test_program(call_test call_test.c)
add_test(NAME calls COMMAND call_test)

add_test_program(refusals_test refusals_test.c)
add_test(NAME refusals COMMAND refusals_test)

add_test_program(no_gpu_test no_gpu_test.c)
add_test(NAME no_gpu COMMAND no_gpu_test $<TARGET_EXISTS:layerops_cuda>)
set_tests_properties(no_gpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)

add_library(test_plugin MODULE plugin.c)
target_link_libraries(test_plugin PRIVATE layerops_headers m)
add_test_program(register_test register_test.c)
add_test(NAME registering COMMAND register_test $<TARGET_FILE:test_plugin>)

if(NOT LINUX) # the rest tests forks, quotas, limits and ELF's exports
  return()
endif()

# Neither qemu nor the sanitizers' allocator survives a fork among running threads.
if(CMAKE_CROSSCOMPILING OR CMAKE_C_FLAGS MATCHES "sanitize")
  set(no_fork --no-fork)
endif()
add_test_program(threads_test threads_test.c ../../runtime/pool.c ../../runtime/thread_count.c ../../base/error.c
                 ${system_sources})
add_test(NAME threads COMMAND threads_test ${no_fork})

if(NOT no_fork)
  add_test_program(openblas_test openblas_test.c ../../base/error.c ../../base/forks.c ${system_sources})
  target_compile_definitions(openblas_test PRIVATE ${openblas_definitions})
  add_test(NAME openblas COMMAND openblas_test "${OPENBLAS_LIBRARY}")
  add_test(NAME openblas_shared COMMAND openblas_test shared "${OPENBLAS_LIBRARY}")
  add_test(NAME openblas_absent COMMAND openblas_test /absent)
endif()

if(NOT CMAKE_C_FLAGS MATCHES sanitize)
  add_test_program(starvation_test starvation_test.c)
  add_test(NAME starvation COMMAND starvation_test)
endif()

function(add_mpi_test name program n_processes)
  add_test(NAME ${name} COMMAND "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${n_processes} $<TARGET_FILE:${program}>)
  # Open MPI refuses root, and more processes than cores, unless told.
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 PROCESSORS ${n_processes} ENVIRONMENT
    "OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;OMPI_MCA_rmaps_base_oversubscribe=1;PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe")
endfunction()

if(TARGET layerops_mpi)
  add_test_program(mpi_test mpi_test.c)
  target_link_libraries(mpi_test PRIVATE layerops_mpi)
  foreach(n RANGE 1 4)
    add_mpi_test(mpi_${n} mpi_test ${n})
  endforeach()
endif()

if(NOT CMAKE_C_FLAGS MATCHES sanitize) # a sanitizer exports symbols of its own
  set(libraries $<TARGET_FILE:layerops>)
  if(TARGET layerops_mpi)
    list(APPEND libraries $<TARGET_FILE:layerops_mpi>)
  endif()
  add_test(NAME exports COMMAND "${CMAKE_COMMAND}" -DNM=${CMAKE_NM} "-DLIBRARIES=${libraries}"
           -P "${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake")
endif()

# Never built here, but listed for clang-tidy.
file(GLOB fuzzers ../fuzz/*.c)
add_library(fuzzers OBJECT EXCLUDE_FROM_ALL ${fuzzers})
target_link_libraries(fuzzers PRIVATE layerops_internal)

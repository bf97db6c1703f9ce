set(LAYEROPS_TRIALS 100 CACHE STRING "Conformance trials for each op and type")

function(add_test_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE layerops layerops_internal Threads::Threads m)
endfunction()

# The runner draws its tensors from the parsed declarations, so it needs their evaluator.
file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.c reference/*.c)
add_test_program(conformance ${conformance_sources} "${PROJECT_SOURCE_DIR}/runtime/expr.c")
foreach(isa IN LISTS LAYEROPS_ISAS)
  add_test(NAME conformance_${isa} COMMAND conformance ${LAYEROPS_TRIALS})
  # A CPU that lacks the instruction set skips it.
  set_tests_properties(conformance_${isa} PROPERTIES ENVIRONMENT LAYEROPS_ISA=${isa} SKIP_RETURN_CODE 77)
endforeach()

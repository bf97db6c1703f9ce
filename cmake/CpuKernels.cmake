# Compiles the CPU kernels once for each instruction set and element type.

option(LAYEROPS_BASELINE_ONLY "Leave out the wider instruction sets, for a quick build" OFF)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT LAYEROPS_BASELINE_ONLY)
  set(LAYEROPS_ISAS baseline avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(LAYEROPS_ISAS neon)
else()
  set(LAYEROPS_ISAS baseline)
endif()
set(flags_avx2 -mavx2 -mfma -mf16c -mbmi2)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/cpu/*.c)
# These never see a 16-bit element.
file(GLOB real_sources CONFIGURE_DEPENDS kernels/cpu/reals/*.c)

foreach(isa IN LISTS LAYEROPS_ISAS)
  set_property(SOURCE kernels/cpu/simd/dispatch.c APPEND PROPERTY COMPILE_DEFINITIONS HAS_ISA_${isa})
  foreach(type IN ITEMS FLOAT32 FLOAT64 FLOAT16 BFLOAT16)
    set(variant kernels_${isa}_${type})
    add_library(${variant} OBJECT ${kernel_sources})
    if(NOT type MATCHES 16)
      target_sources(${variant} PRIVATE ${real_sources})
    endif()
    target_link_libraries(${variant} PRIVATE layerops_internal)
    target_compile_definitions(${variant} PRIVATE
      ELEMENT_${type} KERNEL_DTYPE=LOPS_${type} KERNEL_ISA=${isa} KERNEL_LIST=lops_${isa}_kernels)
    target_compile_options(${variant} PRIVATE ${flags_${isa}} -ffp-contract=off -fno-math-errno)
    set_target_properties(${variant} PROPERTIES UNITY_BUILD ${LAYEROPS_UNITY} UNITY_BUILD_BATCH_SIZE 0)
    target_sources(layerops PRIVATE $<TARGET_OBJECTS:${variant}>)
  endforeach()
endforeach()

# Compiles the CPU kernels once for each instruction set and element type.

set(LAYEROPS_ISA all CACHE STRING "x86-64's instruction sets to build: all, native, or a list of baseline, avx2 and avx512")
set(flags_avx2 -mavx2 -mfma -mf16c -mbmi2)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(isas neon)
elseif(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(isas baseline)
elseif(LAYEROPS_ISA STREQUAL all)
  set(isas baseline avx2 avx512)
elseif(LAYEROPS_ISA STREQUAL native)
  execute_process(COMMAND ${host_compiler} -march=native -dM -E -xc /dev/null OUTPUT_VARIABLE macros)
  if(macros MATCHES __AVX512VL__)
    set(isas avx512)
  elseif(macros MATCHES __AVX2__)
    set(isas avx2)
  else()
    set(isas baseline)
  endif()
elseif(LAYEROPS_ISA MATCHES "^((baseline|avx2|avx512);?)+$")
  set(isas ${LAYEROPS_ISA})
else()
  message(FATAL_ERROR "LAYEROPS_ISA is ${LAYEROPS_ISA}: give all, native, or some of baseline;avx2;avx512")
endif()

file(GLOB_RECURSE typed_sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" kernels/cpu/*.c)

# These use no vectors and no element type, so they are compiled once.
set(untyped_sources dispatch.c gather/radix_sort.c product/openblas.c product/tiled_blas.c)
list(TRANSFORM untyped_sources PREPEND kernels/cpu/)
list(REMOVE_ITEM typed_sources ${untyped_sources})
target_sources(layerops PRIVATE ${untyped_sources})

set(quad_source kernels/cpu/simd/quad.c)
list(REMOVE_ITEM typed_sources ${quad_source})
if(isas STREQUAL neon)
  target_sources(layerops PRIVATE ${quad_source})
  if(APPLE) # that file says why
    set(flags_neon "SHELL:-Xclang -mlong-double-128")
    set_source_files_properties(${quad_source} PROPERTIES COMPILE_OPTIONS "-Xclang;-mlong-double-128")
  endif()
endif()

# These never see a 16-bit element, so they are compiled for float32 and float64 alone.
set(wide_only "decoder/|oracle/|winograd|multi_hash|low_rank/|kernel_values|woodbury/|cholesky/(elementwise|factor|multiply|solve)|sparse_product|microkernel")

foreach(isa IN LISTS isas)
  set_property(SOURCE kernels/cpu/dispatch.c APPEND PROPERTY COMPILE_DEFINITIONS HAS_ISA_${isa})
  foreach(type IN ITEMS FLOAT32 FLOAT64 FLOAT16 BFLOAT16)
    set(variant kernels_${isa}_${type})
    set(sources ${typed_sources})
    if(type MATCHES 16)
      list(FILTER sources EXCLUDE REGEX "${wide_only}")
    endif()
    if(NOT type STREQUAL FLOAT32) # the matrix units add in float32 alone
      list(FILTER sources EXCLUDE REGEX split_product)
    endif()
    add_library(${variant} OBJECT ${sources})
    target_link_libraries(${variant} PRIVATE layerops_kernel)
    target_compile_definitions(${variant} PRIVATE
      ELEMENT_${type} KERNEL_DTYPE=LOPS_${type} KERNEL_ISA=${isa} KERNEL_LIST=lops_${isa})
    target_compile_options(${variant} PRIVATE ${flags_${isa}} -ffp-contract=off -fno-math-errno)
    set_target_properties(${variant} PROPERTIES UNITY_BUILD ${LAYEROPS_UNITY} UNITY_BUILD_BATCH_SIZE 0)
    if(NOT LAYEROPS_UNITY) # or half of the time goes into reading the intrinsics for each file
      target_precompile_headers(${variant} PRIVATE kernels/cpu/kernel.h)
    endif()
    target_sources(layerops PRIVATE $<TARGET_OBJECTS:${variant}>)
  endforeach()
endforeach()

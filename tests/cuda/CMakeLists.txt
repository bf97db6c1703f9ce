option(LAYEROPS_TEST_GPU "Add the tests that need a GPU" OFF)
option(LAYEROPS_EMULATOR "Build the CUDA kernels for the emulator too, and test them there" ON)

# The CPU's conformance and numerics tests, and the graph test, on a CUDA runtime.
function(add_cuda_programs suffix runtime)
  add_test_program(conformance_${suffix} on_cuda.c)
  add_test_program(numerics_${suffix} on_cuda.c ../c/numerics_test.c)
  add_test_program(graph_${suffix} graph_test.c)
  target_link_libraries(conformance_${suffix} PRIVATE conformance_runner trials ${runtime})
  target_link_libraries(numerics_${suffix} PRIVATE trials ${runtime})
  target_link_libraries(graph_${suffix} PRIVATE ${runtime})
endfunction()

function(add_cuda_test name label environment)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} ENVIRONMENT "${environment}")
endfunction()

# The labels are the stages of tools/on_gpu.py.
if(TARGET layerops_cuda)
  add_cuda_programs(gpu CUDA::cudart_static)
  if(LAYEROPS_TEST_GPU)
    find_program(COMPUTE_SANITIZER compute-sanitizer HINTS "${CUDAToolkit_BIN_DIR}" REQUIRED)
    set(sanitize "${COMPUTE_SANITIZER}" --error-exitcode 1 --tool)
    # NVIDIA's own kernels would take most of the time.
    set(only_ours --kernel-name regex=layerops_)
    add_cuda_test(gpu_numerics gpu_conformance "" numerics_gpu)
    add_cuda_test(gpu_graph gpu_conformance "" graph_gpu)
    foreach(family IN LISTS families)
      add_cuda_test(gpu_${family} gpu_conformance "" conformance_gpu ${LAYEROPS_TRIALS} ${family})
      set(program $<TARGET_FILE:conformance_gpu>)
      add_cuda_test(memcheck_${family} gpu_sanitizer "" ${sanitize} memcheck ${program} 4 ${family})
      add_cuda_test(racecheck_${family} gpu_sanitizer "" ${sanitize} racecheck ${only_ours} ${program} 2 ${family})
      add_cuda_test(synccheck_${family} gpu_sanitizer "" ${sanitize} synccheck ${only_ours} ${program} 2 ${family})
    endforeach()
  endif()
endif()

# ---- The emulator, whose stack switch is x86-64's ----

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 OR NOT LAYEROPS_EMULATOR)
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)

add_library(emulator SHARED emulator/threads.cpp emulator/runtime.cpp)
target_compile_definitions(emulator INTERFACE EMULATED)
target_include_directories(emulator SYSTEM BEFORE PUBLIC emulator ${CUDAToolkit_INCLUDE_DIRS})
# With versions of its own, its functions are not mistaken for those of the cudart that PyTorch loads.
target_link_options(emulator PRIVATE LINKER:--default-symver)
add_library(emulated_cublas MODULE emulator/cublas.cpp emulator/cusolver.cpp)
target_link_libraries(emulated_cublas PRIVATE emulator)

set_source_files_properties(${cuda_sources} planted_faults.cu PROPERTIES LANGUAGE CXX)
name_cuda_kernels()
add_library(emulated_module MODULE ${cuda_sources})
target_link_libraries(emulated_module PRIVATE emulator layerops_kernel ${CMAKE_DL_LIBS})
target_compile_definitions(emulated_module PRIVATE CUBLAS_LIBRARY="$<TARGET_FILE:emulated_cublas>"
                                                   CUSOLVER_LIBRARY="$<TARGET_FILE:emulated_cublas>"
                                                   DRIVER_LIBRARY="$<TARGET_FILE:emulator>")
target_precompile_headers(emulated_module PRIVATE <cuda_runtime.h> <cuda_bf16.h> <cuda_fp16.h> <cmath>)
# Packs are read through pointers to their elements, as nvcc allows.
target_compile_options(emulated_module PRIVATE -O1 -fno-strict-aliasing)
# nvcc fuses multiplies and adds, so the emulator does too if this CPU can. At -O1, GCC must be asked.
include(CheckSourceRuns)
check_source_runs(C "int main(void) { return !__builtin_cpu_supports(\"fma\"); }" CPU_HAS_FMA)
if(CPU_HAS_FMA)
  target_compile_options(emulated_module PRIVATE -mfma -ffp-contract=fast
                         $<$<CXX_COMPILER_ID:GNU>:-fexpensive-optimizations>)
endif()

add_cuda_programs(emulated emulator)
add_dependencies(conformance_emulated emulated_module emulated_cublas)
set(emulated LAYEROPS_CUDA_MODULE=$<TARGET_FILE:emulated_module>)
math(EXPR fewer_trials "${LAYEROPS_TRIALS} / 3")
foreach(family IN LISTS families)
  add_cuda_test(emulated_${family} emulator "${emulated}" conformance_emulated ${fewer_trials} ${family})
endforeach()
# Before compute capability 8, these widen bfloat16 for cuBLAS.
foreach(family IN ITEMS encoder product)
  add_cuda_test(emulated_turing_${family} emulator "${emulated};EMULATOR_CARD=turing" conformance_emulated ${fewer_trials} ${family})
endforeach()
add_cuda_test(emulated_numerics emulator "${emulated}" numerics_emulated)
add_cuda_test(emulated_graph emulator "${emulated}" graph_emulated)

add_executable(planted_faults planted_faults.cu)
target_link_libraries(planted_faults PRIVATE emulator)
function(expect_output fault order output)
  add_cuda_test(planted_${fault}_${order} emulator_faults "" planted_faults ${order} ${fault})
  set_tests_properties(planted_${fault}_${order} PROPERTIES PASS_REGULAR_EXPRESSION "${output}")
endfunction()
foreach(order IN ITEMS forward reversed shuffled)
  expect_output(none ${order} "^right results")
endforeach()
expect_output(missing_barrier reversed "wrong results")
expect_output(missing_barrier shuffled "wrong results")
expect_output(divergent_barrier forward "barrier that others never reach")
expect_output(wrong_stream forward "not on the caller's stream")
expect_output(unnamed_launch forward "not in the range of one op")
if(CMAKE_CXX_FLAGS MATCHES sanitize)
  expect_output(global_overrun forward heap-buffer-overflow)
  expect_output(shared_overrun forward "global-buffer-overflow|index 64 out of bounds") # ASan or UBSan
  expect_output(misaligned_load forward "misaligned address")
endif()

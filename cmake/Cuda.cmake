# Builds the CUDA module if nvcc is there and can compile what the module needs.

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90) # 80 serves 86 and 89; newer cards compile 90's PTX
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  include(CheckSourceCompiles)
  set(CMAKE_REQUIRED_FLAGS --extended-lambda)
  check_source_compiles(CUDA [[
    #include <cublas_v2.h>
    #include <cuda_bf16.h>
    #include <nvtx3/nvToolsExt.h>
    #include <mutex>
    static_assert(CUDART_VERSION >= 12000 && sizeof(&cublasGemmEx_64), "needs CUDA 12");
    template <class F> __global__ void run(F f) { f(); }
    int main() { run<<<1, 1>>>([] __device__ { __match_any_sync(1, 1); }); }
  ]] LAYEROPS_NVCC_WORKS)
  unset(CMAKE_REQUIRED_FLAGS)
endif()
if(NOT LAYEROPS_NVCC_WORKS)
  message(STATUS "No usable nvcc: building without the CUDA module")
  return()
endif()

# Static cudart, and cuBLAS opened on first use: the module loads where neither is installed.
name_cuda_kernels()
add_library(layerops_cuda MODULE ${cuda_sources})
target_link_libraries(layerops_cuda PRIVATE layerops_kernel ${CMAKE_DL_LIBS})
target_compile_options(layerops_cuda PRIVATE --extended-lambda -Xcompiler=-Wall)
target_link_options(layerops_cuda PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
# In the build tree it finds cuBLAS and cuSOLVER in the toolkit, wherever that is.
find_package(CUDAToolkit REQUIRED)
set_target_properties(layerops_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Static BUILD_RPATH "${CUDAToolkit_LIBRARY_DIR}")

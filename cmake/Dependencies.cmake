# Finds DLPack's header and OpenBLAS: in a Python environment's packages if one is named by
# Python_EXECUTABLE, as it is when building the wheel, and otherwise on the system.

function(find_python_package_folder package variable)
  if(Python_EXECUTABLE)
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -c
              "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
      OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  file(TO_CMAKE_PATH "${folder}" folder)
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()

find_python_package_folder(tvm_ffi dlpack_package)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h HINTS "${dlpack_package}/include" REQUIRED)

find_python_package_folder(scipy_openblas32 openblas_package)
if(WIN32) # it is opened and not linked, so we need the DLL itself
  find_file(OPENBLAS_LIBRARY NAMES scipy_openblas.dll libopenblas.dll HINTS "${openblas_package}/lib" REQUIRED)
endif()
find_library(OPENBLAS_LIBRARY NAMES scipy_openblas openblas HINTS "${openblas_package}/lib" REQUIRED)

# scipy-openblas32 prefixes its symbols, and no other part of a program uses our copy of it.
if(OPENBLAS_LIBRARY MATCHES "scipy_openblas[^/]*$")
  set(openblas_prefix scipy_)
  set(openblas_is_private 1)
  # Under its own name, threadpoolctl would find it and give it threads, which changes its bits.
  set(bundled_openblas liblayerops_blas${CMAKE_SHARED_LIBRARY_SUFFIX})
else()
  set(openblas_prefix "")
  set(openblas_is_private 0)
endif()

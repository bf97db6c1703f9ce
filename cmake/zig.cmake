# Makes PyPI's ziglang the compiler: a Clang with the headers and libraries of every system.
# windows.cmake and macos.cmake include this, once they have set zig_target.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG)
if(NOT ZIG)
  if(NOT Python_EXECUTABLE)
    set(Python_EXECUTABLE python)
  endif()
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import ziglang; print(ziglang.__path__[0])"
                  OUTPUT_VARIABLE zig_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  find_program(ZIG zig HINTS "${zig_folder}" REQUIRED)
endif()
set(CMAKE_C_COMPILER "${ZIG}" cc -target ${zig_target})
set(CMAKE_C_FLAGS_INIT -g0)
# Its linker takes only some of the usual options.
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

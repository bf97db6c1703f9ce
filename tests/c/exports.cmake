# Checks that the libraries export nothing that the public headers do not declare.
cmake_minimum_required(VERSION 3.25)
execute_process(COMMAND "${NM}" -D --defined-only --format=just-symbols ${LIBRARIES} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
file(GLOB headers "${CMAKE_CURRENT_LIST_DIR}/../../include/layerops/*.h")
execute_process(COMMAND "${CMAKE_COMMAND}" -E cat ${headers} OUTPUT_VARIABLE declared)
string(REGEX MATCHALL "[^\n]+" symbols "${symbols}")
list(FILTER symbols EXCLUDE REGEX ":$") # LLVM's nm names each file
foreach(symbol IN LISTS symbols)
  if(NOT declared MATCHES "LOPS_API [^(]*[ *]${symbol}\\(")
    message(SEND_ERROR "exported, but in no public header: ${symbol}")
  endif()
endforeach()

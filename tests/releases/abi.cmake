# Checks that every line of each release's abi.txt still holds, and that the libraries export
# nothing that the public headers do not declare. Leaves this build's own record in OUTPUT.
cmake_minimum_required(VERSION 3.25)
execute_process(COMMAND ${PRINTER} OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${NM}" -D --defined-only --format=just-symbols ${LIBRARIES} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
file(WRITE "${OUTPUT}" "${printed}${symbols}")
file(STRINGS "${OUTPUT}" built)

file(GLOB records "${CMAKE_CURRENT_LIST_DIR}/*/abi.txt")
foreach(record IN LISTS records)
  file(STRINGS "${record}" recorded)
  if(NOT LIBRARIES MATCHES layerops_mpi)
    list(FILTER recorded EXCLUDE REGEX "^lops_mpi_")
  endif()
  foreach(line IN LISTS recorded)
    # An op may have gained leading axes, leave to omit an axis, a backward, and at the end of
    # their lists, choices and optional inputs.
    string(REGEX REPLACE "[][.*+?()]" "[\\0]" grown "${line}")
    string(REGEX REPLACE ",|\\[\\)\\]" "[?]?\\0" grown "${grown}")
    string(REGEX REPLACE ":19\\[\\(\\][a-z0-9 ]+" "\\0( [a-z0-9]+)*" grown "${grown}")
    string(REPLACE "backward none" "backward [a-z_]+" grown "${grown}")
    string(REPLACE "[(]" "[(][.?, ]*" grown "${grown}")
    string(REPLACE " ->" "( [^ ]+[(][^)]*[)]=[^ ]+)* ->" grown "${grown}")
    if(NOT line IN_LIST built AND NOT (line MATCHES " -> " AND printed MATCHES "\n${grown}\n"))
      message(SEND_ERROR "removed or changed since ${record}: ${line}")
    endif()
  endforeach()
endforeach()

file(GLOB headers "${CMAKE_CURRENT_LIST_DIR}/../../include/layerops/*.h")
execute_process(COMMAND "${CMAKE_COMMAND}" -E cat ${headers} OUTPUT_VARIABLE declared)
string(REGEX MATCHALL "[^\n]+" symbols "${symbols}")
foreach(symbol IN LISTS symbols)
  if(NOT declared MATCHES "LOPS_API [^(]*[ *]${symbol}\\(")
    message(SEND_ERROR "exported, but in no public header: ${symbol}")
  endif()
endforeach()

# Holds a build to abi.txt. A line of the record is never removed or changed; new ones are added by hand.
cmake_minimum_required(VERSION 3.25)
execute_process(COMMAND ${PRINTER} OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${NM}" -D --defined-only --format=just-symbols "${LIBRARY}" OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" built "${printed}${symbols}")
file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/abi.txt" recorded)

foreach(line IN LISTS recorded)
  if(NOT line IN_LIST built)
    message(SEND_ERROR "removed or changed: ${line}")
  endif()
endforeach()
foreach(line IN LISTS built)
  if(NOT line IN_LIST recorded)
    message(SEND_ERROR "not in abi.txt: ${line}")
  endif()
endforeach()

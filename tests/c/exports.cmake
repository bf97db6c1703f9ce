# Fails if the library exports a symbol that does not start with lops_.
execute_process(COMMAND "${NM}" -D --defined-only "${LIBRARY}" OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "[0-9a-f]+ T lops_[a-z0-9_]+\n" "" others "${symbols}")
if(NOT symbols MATCHES "lops_call" OR NOT others STREQUAL "")
  message(FATAL_ERROR "Unexpected exports:\n${others}")
endif()

function(add_pooling_test name program)
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "^pooled: 3 4 1 4. gradient of the table: 1 0 3 0 0 8\n$")
endfunction()

add_executable(pooling pooling.c)
target_link_libraries(pooling PRIVATE layerops::layerops)
add_pooling_test(example_pooling pooling)

add_library(row_norm MODULE row_norm.c)
target_link_libraries(row_norm PRIVATE layerops::headers m)

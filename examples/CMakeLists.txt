add_executable(pooling pooling.c)
target_link_libraries(pooling PRIVATE layerops::layerops)
add_test(NAME example_pooling COMMAND pooling)
set_tests_properties(example_pooling PROPERTIES
  PASS_REGULAR_EXPRESSION "^pooled: 3 4 1 4. gradient of the table: 1 0 3 0 0 8\r?\n$")

add_library(row_norm MODULE row_norm.c)
target_link_libraries(row_norm PRIVATE layerops::headers m)

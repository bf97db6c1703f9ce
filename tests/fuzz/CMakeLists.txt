# Built when the C flags have -fsanitize=fuzzer-no-link. Run either program by itself for a long search.
foreach(name IN ITEMS calls declarations)
  add_test_program(fuzz_${name} ${name}.c arguments.c ../../runtime/expr.c)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=60000 -max_len=256 -len_control=0 -timeout=60)
endforeach()
target_sources(fuzz_declarations PRIVATE ../../runtime/declare.c)

rondo_test_program(test_core test_core.c)
rondo_test(core COMMAND test_core)

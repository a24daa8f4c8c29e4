rondo_test_program(test_core test_core.c)
rondo_test(core COMMAND test_core)

rondo_test_program(test_quota test_quota.c)
rondo_test(core.quota COMMAND test_quota)

rondo_test_program(test_models test_models.c fixture.c)
rondo_test(engine.models COMMAND test_models)

rondo_test_program(test_oracle test_oracle.c fixture.c oracle.c)
target_link_libraries(test_oracle PRIVATE test_shards)
rondo_test(engine.oracle RANKS 1 2 3 4 COMMAND test_oracle)

rondo_test_program(test_corruption test_corruption.c)
rondo_test(engine.corruption RANKS 2 3 COMMAND test_corruption)

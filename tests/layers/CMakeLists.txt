add_library(layer_cases OBJECT cases.c reference.c)
target_link_libraries(layer_cases PRIVATE test_support)

rondo_test_program(test_references test_references.c $<TARGET_OBJECTS:layer_cases>)
rondo_test(layers.references COMMAND test_references)

rondo_test_program(test_kernels test_kernels.c kernel_run.c $<TARGET_OBJECTS:layer_cases>)
rondo_kernel_test(layers test_kernels)

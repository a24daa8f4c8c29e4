add_library(layer_cases OBJECT cases.c reference.c)
target_link_libraries(layer_cases PRIVATE test_support)

rondo_test_program(test_references test_references.c $<TARGET_OBJECTS:layer_cases>)
rondo_test(layers.references COMMAND test_references)

rondo_test_program(test_definitions test_definitions.c)
rondo_test(layers.definitions COMMAND test_definitions)

add_library(kernel_checks STATIC kernel_check.c kernel_run.c $<TARGET_OBJECTS:layer_cases>)
target_link_libraries(kernel_checks PUBLIC test_support)

rondo_test_program(test_kernels test_kernels.c)
target_link_libraries(test_kernels PRIVATE kernel_checks)
rondo_kernel_test(layers test_kernels)

# bf16 on the CPU changes only the convolutions. The first two emulate its instructions.
foreach(device portable-bf16 wide-amx avx512-bf16 amx-bf16)
    rondo_test(layers.${device} ENVIRONMENT RONDO_TEST_DEVICE=${device} CK_FORK=no
               CK_INCLUDE_TAGS=products COMMAND test_kernels)
endforeach()

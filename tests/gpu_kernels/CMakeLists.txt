# What tests/layers cannot see of the GPU's kernels, because it treats every back end alike.
if(TARGET rondo_cuda_headers) # benchmarks/gpu-check runs these on a real GPU too
    rondo_test_program(test_gpu_layers test_layers.c $<TARGET_OBJECTS:layer_cases>)
    rondo_test_program(test_gpu_hopper test_hopper.c)
    target_link_libraries(test_gpu_hopper PRIVATE kernel_checks)
endif()
if(NOT TARGET rondo_cuda_sim)
    return()
endif()

rondo_test(gpu.layers ENVIRONMENT RONDO_TEST_DEVICE=cuda-bf16 CK_FORK=no COMMAND test_gpu_layers)

foreach(part ragged resnet50)
    rondo_test(gpu.hopper.${part} COMMAND test_gpu_hopper
               ENVIRONMENT RONDO_TEST_DEVICE=cuda-bf16 CK_FORK=no CK_RUN_CASE=${part})
endforeach()

# These hold the autotuner's code, so that they can offer candidates of their own.
file(GLOB autotune_sources "${PROJECT_SOURCE_DIR}/core/cuda*.c" "${PROJECT_SOURCE_DIR}/core/cuda*.cu"
     "${PROJECT_SOURCE_DIR}/layers/batch_norm/cuda_link.cu"
     "${PROJECT_SOURCE_DIR}/layers/cuda_reduce.cu"
     "${PROJECT_SOURCE_DIR}/layers/conv/autotune/cuda*.c"
     "${PROJECT_SOURCE_DIR}/layers/conv/autotune/cuda*.cu")
rondo_test_program(test_gpu_autotune test_autotune.c)
rondo_simulate(test_gpu_autotune made_up_candidates.c ${autotune_sources})
rondo_test(gpu.autotune ENVIRONMENT CK_RUN_CASE=alone COMMAND test_gpu_autotune)
rondo_test(gpu.autotune RANKS 3 ENVIRONMENT CK_RUN_CASE=ranks COMMAND test_gpu_autotune)

rondo_test_program(test_gpu_fusion test_fusion.c)
target_compile_definitions(test_gpu_fusion PRIVATE SIMULATED_MODULE="$<TARGET_FILE:rondo_cuda_sim>")
rondo_test(gpu.fusion COMMAND test_gpu_fusion)

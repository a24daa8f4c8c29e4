# What tests/layers cannot see of the GPU's kernels, because it treats every back end alike.
if(NOT TARGET rondo_cuda_sim)
    return()
endif()

rondo_test_program(test_gpu_layers test_layers.c $<TARGET_OBJECTS:layer_cases>)
rondo_test(gpu.layers ENVIRONMENT RONDO_TEST_DEVICE=cuda-bf16 CK_FORK=no COMMAND test_gpu_layers)

# Holds the choice's code, so that it can offer candidates of its own.
file(GLOB choice_sources "${PROJECT_SOURCE_DIR}/core/cuda*.c" "${PROJECT_SOURCE_DIR}/core/cuda*.cu"
     "${PROJECT_SOURCE_DIR}/layers/batch_norm/cuda_link.cu"
     "${PROJECT_SOURCE_DIR}/layers/cuda_reduce.cu"
     "${PROJECT_SOURCE_DIR}/layers/conv/cuda_choice*.c"
     "${PROJECT_SOURCE_DIR}/layers/conv/cuda_timing.c"
     "${PROJECT_SOURCE_DIR}/layers/conv/cuda_trial.cu")
rondo_test_program(test_gpu_choice test_choice.c)
rondo_simulate(test_gpu_choice ${choice_sources})
rondo_test(gpu.choice COMMAND test_gpu_choice)

rondo_test_program(test_gpu_fusion test_fusion.c)
target_compile_definitions(test_gpu_fusion PRIVATE SIMULATED_MODULE="$<TARGET_FILE:rondo_cuda_sim>")
rondo_test(gpu.fusion COMMAND test_gpu_fusion)

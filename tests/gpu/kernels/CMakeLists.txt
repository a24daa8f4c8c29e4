# What tests/layers cannot see of the GPU's kernels, because it treats every back end alike.
# benchmarks/gpu-check runs the first two on a real GPU too.
rondo_test_program(test_gpu_layers test_layers.c $<TARGET_OBJECTS:layer_cases>)
rondo_test_program(test_gpu_hopper test_hopper.c)
target_link_libraries(test_gpu_hopper PRIVATE kernel_checks)
if(NOT TARGET rondo_cuda_sim)
    return()
endif()

rondo_test(gpu.layers ENVIRONMENT RONDO_TEST_DEVICE=cuda-bf16 CK_FORK=no COMMAND test_gpu_layers)

foreach(part ragged resnet50)
    rondo_test(gpu.hopper.${part} COMMAND test_gpu_hopper
               ENVIRONMENT RONDO_TEST_DEVICE=cuda-bf16 CK_FORK=no CK_RUN_CASE=${part})
endforeach()

# These hold the autotuner's code, so that they can offer algorithms of their own.
set(autotune_sources ${rondo_cuda_sources})
list(FILTER autotune_sources INCLUDE REGEX "/(autotune/[^/]*|cuda_fused.cu|cuda/reduce.cu)$")
rondo_test_program(test_gpu_autotune test_autotune.c)
rondo_simulate(test_gpu_autotune made_up_algorithms.c ${autotune_sources} ${device_sources})
rondo_test(gpu.autotune ENVIRONMENT CK_RUN_CASE=alone COMMAND test_gpu_autotune)
rondo_test(gpu.autotune RANKS 3 ENVIRONMENT CK_RUN_CASE=ranks COMMAND test_gpu_autotune)

rondo_test_program(test_gpu_fusion test_fusion.c)
target_compile_definitions(test_gpu_fusion PRIVATE SIMULATED_MODULE="$<TARGET_FILE:rondo_cuda_sim>")
rondo_test(gpu.fusion COMMAND test_gpu_fusion)

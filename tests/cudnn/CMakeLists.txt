if(NOT TARGET rondo_cuda_headers)
    return()
endif()

# Against the real cuDNN, with no GPU. The program finds it at run time, as rondo does.
set(folder "${PROJECT_SOURCE_DIR}/layers/conv/cuda/cudnn")
rondo_test_program(test_cudnn_plans test_plans.c $<TARGET_OBJECTS:layer_cases>
    "${folder}/library.c" "${folder}/descriptors.c" "${folder}/graph.c"
    "${folder}/plan.c" "${folder}/../space_to_depth_shape.c")
target_link_libraries(test_cudnn_plans PRIVATE rondo_cuda_headers)
target_compile_definitions(test_cudnn_plans PRIVATE TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
# With no driver, cuDNN leaks, also from libraries that it has unloaded and no suppression can name.
# cudnn.algorithm checks rondo's own code for leaks.
set(environment CK_FORK=no ASAN_OPTIONS=detect_leaks=0)
rondo_test(cudnn.plans ENVIRONMENT ${environment} CK_RUN_CASE=plain COMMAND test_cudnn_plans)
rondo_test(cudnn.fusions ENVIRONMENT ${environment} CK_RUN_CASE=fused COMMAND test_cudnn_plans)

# pip's cuDNN lies beside its NCCL.
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h
          HINTS ${CUDAToolkit_INCLUDE_DIRS} "${NCCL_INCLUDE_DIR}/../../cudnn/include")
if(CUDNN_INCLUDE_DIR)
    target_sources(test_cudnn_plans PRIVATE check_abi.c)
    target_include_directories(test_cudnn_plans SYSTEM PRIVATE "${CUDNN_INCLUDE_DIR}")
endif()

if(TARGET rondo_cuda_sim)
    rondo_test_program(test_cudnn_algorithm test_algorithm.c ../layers/kernel_run.c
                       $<TARGET_OBJECTS:layer_cases>)
    add_library(test_cudnn_neighbour MODULE neighbour.c)
    add_dependencies(test_cudnn_algorithm test_cudnn_neighbour)
    target_compile_definitions(test_cudnn_algorithm PRIVATE
        SIMULATED_MODULE="$<TARGET_FILE:rondo_cuda_sim>"
        NEIGHBOUR="$<TARGET_FILE:test_cudnn_neighbour>")
    rondo_test(cudnn.algorithm COMMAND test_cudnn_algorithm)
endif()

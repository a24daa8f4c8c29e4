set(examples convolution custom_layer custom_model in_simulation)
set(environment "RONDO=$<TARGET_FILE:rondo_cli>" "MPIEXEC=${MPIEXEC_EXECUTABLE}")

rondo_test_program(test_examples test_examples.c ../cli/shell.c)
target_link_libraries(test_examples PRIVATE test_shards)
add_dependencies(test_examples ${examples})
rondo_test(examples.cpu COMMAND test_examples
    ENVIRONMENT ${environment} "EXAMPLES=$<TARGET_FILE_DIR:convolution>/" DEVICE=cpu
                CUDA_VISIBLE_DEVICES=)

if(NOT TARGET rondo_cuda_sim)
    return()
endif()
foreach(example IN LISTS examples)
    add_executable(sim_${example} "${PROJECT_SOURCE_DIR}/examples/${example}.c")
    target_link_libraries(sim_${example} PRIVATE rondo_internal)
    set_target_properties(sim_${example} PROPERTIES ENABLE_EXPORTS ON)
    add_dependencies(sim_${example} rondo_cuda_sim)
    add_dependencies(test_examples sim_${example})
endforeach()
# Its kernels must run on the module's simulator, so tests/sim builds them into the module.
target_compile_definitions(sim_custom_layer PRIVATE WITH_CUDA)
target_link_libraries(sim_custom_layer PRIVATE "$<TARGET_FILE:rondo_cuda_sim>")
# The ranks share a GPU, since the simulated NCCL cannot span a sub-communicator.
rondo_test(examples.cuda COMMAND test_examples
    ENVIRONMENT ${environment} "EXAMPLES=$<TARGET_FILE_DIR:sim_convolution>/sim_" DEVICE=cuda
                RONDO_SIM_GPUS=1)

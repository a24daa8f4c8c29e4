if(NOT TARGET rondo_cuda_headers)
    return()
endif()

# Programs with kernels of their own hold the device's code, and load no module.
file(GLOB device_sources "${PROJECT_SOURCE_DIR}/core/cuda/*.c" "${PROJECT_SOURCE_DIR}/core/cuda/*.cu")

add_library(test_patterns STATIC patterns.c)
target_link_libraries(test_patterns PUBLIC test_shards)
add_executable(make_patterns make_patterns.c)
target_link_libraries(make_patterns PRIVATE test_patterns)

find_package(ZLIB)
add_library(test_training_cases STATIC training_case.c fashion.c)
target_link_libraries(test_training_cases PUBLIC test_patterns PRIVATE ZLIB::ZLIB)
add_executable(write_training_case write_training_case.c)
target_link_libraries(write_training_case PRIVATE test_training_cases)

add_library(test_training_results STATIC training_result.c)
target_link_libraries(test_training_results PUBLIC test_training_cases test_support)
target_compile_definitions(test_training_results
    PRIVATE BF16_ERROR_FILE="${CMAKE_CURRENT_SOURCE_DIR}/bf16_error.json")

# benchmarks/gpu-check runs these on a real GPU too, and builds no simulator for that.
rondo_test_program(test_gpu_nccl test_nccl.c)
rondo_test_program(test_gpu_training test_training.c)
target_link_libraries(test_gpu_training PRIVATE test_training_results)
add_subdirectory(kernels)
if(TARGET rondo_cuda)
    add_subdirectory(hardware)
endif()

if(NOT TARGET rondo_cuda_sim)
    return()
endif()

rondo_test_program(test_gpu_faults test_faults.c)
rondo_simulate(test_gpu_faults faulty_kernels.cu ${device_sources})
rondo_test(gpu.faults COMMAND test_gpu_faults)

rondo_test_program(test_gpu_wrappers test_wrappers.c)
rondo_simulate(test_gpu_wrappers hopper_wrappers.c hopper_kernels.cu wrapper_kernels.cu
               ${device_sources})
rondo_test(gpu.wrappers COMMAND test_gpu_wrappers)

rondo_test_program(test_gpu_device test_device.c)
rondo_test(gpu.device COMMAND test_gpu_device)

rondo_test_program(test_gpu_precision test_precision.c)
rondo_test(gpu.precision COMMAND test_gpu_precision)

rondo_test(gpu.nccl RANKS 3 COMMAND test_gpu_nccl)
rondo_test(gpu.training RANKS 2 COMMAND test_gpu_training)

rondo_test_program(test_gpu_fashion test_fashion.c)
target_link_libraries(test_gpu_fashion PRIVATE test_training_results)
rondo_test(gpu.fashion RANKS 2 COMMAND test_gpu_fashion)

get_property(has_jpeg GLOBAL PROPERTY RONDO_HAS_JPEG)
get_property(has_png GLOBAL PROPERTY RONDO_HAS_PNG)
if(has_jpeg AND has_png)
    rondo_test_program(test_gpu_input test_input.c ../data/pictures.c ../cli/shell.c)
    target_link_libraries(test_gpu_input PRIVATE test_data_fixtures)
    add_dependencies(test_gpu_input rondo-sim)
    rondo_test(gpu.input COMMAND test_gpu_input
        ENVIRONMENT "RONDO=$<TARGET_FILE:rondo-sim>" "MPIEXEC=${MPIEXEC_EXECUTABLE}")
endif()

rondo_test_program(test_gpu_command test_command.c ../cli/shell.c)
target_link_libraries(test_gpu_command PRIVATE test_patterns)
add_dependencies(test_gpu_command rondo-sim)
rondo_test(gpu.command COMMAND test_gpu_command
    ENVIRONMENT "RONDO=$<TARGET_FILE:rondo-sim>" "MPIEXEC=${MPIEXEC_EXECUTABLE}")

rondo_test_program(test_gpu_communicator test_communicator.c ../cli/shell.c)
target_link_libraries(test_gpu_communicator PRIVATE test_shards)
add_dependencies(test_gpu_communicator rondo-sim)
rondo_test(gpu.communicator COMMAND test_gpu_communicator
    ENVIRONMENT "RONDO=$<TARGET_FILE:rondo-sim>" "MPIEXEC=${MPIEXEC_EXECUTABLE}")

rondo_test_program(test_gpu_qualify test_qualify.c ../cli/shell.c)
target_link_libraries(test_gpu_qualify PRIVATE test_shards)
add_dependencies(test_gpu_qualify rondo-sim)
rondo_test(gpu.qualify COMMAND test_gpu_qualify
    ENVIRONMENT "RONDO=$<TARGET_FILE:rondo-sim>" "MPIEXEC=${MPIEXEC_EXECUTABLE}")

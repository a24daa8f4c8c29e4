if(NOT TARGET rondo_cuda_sim)
    return()
endif()

# Programs with kernels of their own hold the device's code, and load no module.
file(GLOB device_sources "${PROJECT_SOURCE_DIR}/core/cuda*.c" "${PROJECT_SOURCE_DIR}/core/cuda*.cu")

rondo_test_program(test_gpu_faults test_faults.c)
rondo_simulate(test_gpu_faults faulty_kernels.cu ${device_sources})
rondo_test(gpu.faults COMMAND test_gpu_faults)

rondo_test_program(test_gpu_wrappers test_wrappers.c)
rondo_simulate(test_gpu_wrappers wrapper_kernels.cu ${device_sources})
rondo_test(gpu.wrappers COMMAND test_gpu_wrappers)

rondo_test_program(test_gpu_device test_device.c)
rondo_test(gpu.device COMMAND test_gpu_device)

rondo_test_program(test_gpu_nccl test_nccl.c)
rondo_test(gpu.nccl RANKS 3 COMMAND test_gpu_nccl)

if(TARGET rondo_cuda)
    add_subdirectory(hardware)
endif()

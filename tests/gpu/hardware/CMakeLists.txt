# For benchmarks/gpu-check. A folder of its own, because CMake sets a file's language by folder.
add_library(hopper_probes OBJECT ../hopper_kernels.cu)
rondo_use_hopper(hopper_probes)
rondo_test_program(test_gpu_wrappers_real ../test_wrappers.c ../hopper_wrappers.c
                   ../wrapper_kernels.cu $<TARGET_OBJECTS:hopper_probes> ${device_sources})
rondo_use_cuda(test_gpu_wrappers_real)

# For benchmarks/gpu-check. A folder of its own, because CMake sets a file's language by folder.
rondo_test_program(test_gpu_wrappers_real ../test_wrappers.c ../wrapper_kernels.cu ${device_sources})
rondo_use_cuda(test_gpu_wrappers_real)

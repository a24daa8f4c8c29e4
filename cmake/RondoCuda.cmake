# librondo-cuda.so, the GPU back end.

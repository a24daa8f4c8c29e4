# Benchmark programs. They are built on request.

# It lies beside librondo-cuda.so, which it loads to time a GPU.
add_executable(conv_bench EXCLUDE_FROM_ALL conv_bench.c)
target_link_libraries(conv_bench PRIVATE rondo_internal)
set_target_properties(conv_bench PROPERTIES
    ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

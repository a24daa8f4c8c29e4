# Benchmark programs. They are built on request.

# It lies beside librondo-cuda.so, which it loads to time a GPU.
add_executable(conv_bench EXCLUDE_FROM_ALL conv/bench.c conv/timing.c)
target_link_libraries(conv_bench PRIVATE rondo_internal)
set_target_properties(conv_bench PROPERTIES
    ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

add_executable(own_loop_bench EXCLUDE_FROM_ALL measure/own_loop.c)
target_link_libraries(own_loop_bench PRIVATE rondo_internal)
set_target_properties(own_loop_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# benchmarks/simgrid/run builds this with smpicc. The target is for the linter, and for a real MPI.
add_executable(simgrid_step EXCLUDE_FROM_ALL simgrid/step.c)
target_link_libraries(simgrid_step PRIVATE rondo_internal)

# oneDNN is this program's peer, and nothing else uses it. Version 3 has another interface.
find_library(DNNL_LIBRARY dnnl)
find_file(DNNL_VERSION_HEADER oneapi/dnnl/dnnl_version.h)
if(DNNL_LIBRARY AND DNNL_VERSION_HEADER)
    file(STRINGS "${DNNL_VERSION_HEADER}" dnnl_is_version_2 REGEX "define DNNL_VERSION_MAJOR 2$")
endif()
if(dnnl_is_version_2)
    add_executable(onednn_bench EXCLUDE_FROM_ALL
                   conv/onednn_bench.c conv/onednn_conv.c conv/timing.c)
    target_link_libraries(onednn_bench PRIVATE rondo_internal OpenMP::OpenMP_C "${DNNL_LIBRARY}")
    cmake_path(SET dnnl_headers NORMALIZE "${DNNL_VERSION_HEADER}/../../..")
    target_include_directories(onednn_bench SYSTEM PRIVATE "${dnnl_headers}")
    set_target_properties(onednn_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
else()
    message(STATUS "onednn_bench is left out: it needs oneDNN 2 (libdnnl-dev on Debian 12)")
endif()

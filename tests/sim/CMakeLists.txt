# The simulated GPU: the back end's sources, built for the host. See docs/internals/simulator.md.
option(RONDO_SIMULATOR "Build the GPU simulator, where it can be built" ON)
if(NOT RONDO_SIMULATOR)
    return()
elseif(NOT TARGET rondo_cuda_headers)
    message(STATUS "The GPU simulator is left out: it needs the headers of CUDA and NCCL")
    return()
elseif(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    message(STATUS "The GPU simulator is left out: it needs GCC on x86-64")
    return()
endif()

file(GLOB simulator_sources CONFIGURE_DEPENDS *.c hopper/*.c)
add_library(sim_runtime OBJECT ${simulator_sources})
target_link_libraries(sim_runtime PUBLIC rondo_cuda_headers)
target_compile_options(sim_runtime PRIVATE -O3)

# These run for every access of every thread, and touch only the simulator's own memory.
file(GLOB hopper_sources hopper/*.c)
set_source_files_properties(block.c fiber.c memory.c shared.c trace.c warp.c ${hopper_sources}
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

# rondo_simulate(<target> <source>...): adds C and CUDA sources that run on the simulator.
function(rondo_simulate target)
    set(simulator "${PROJECT_SOURCE_DIR}/tests/sim")
    set(kernels ${ARGN})
    list(FILTER kernels INCLUDE REGEX "\\.cu$")
    # trace.c answers the calls that -fsanitize=thread inserts.
    set(flags -include "${simulator}/prelude.h" -O2 -fno-exceptions -fno-strict-aliasing
              -fno-extern-tls-init -fno-threadsafe-statics -fno-sanitize=address -fsanitize=thread
              --param=tsan-instrument-func-entry-exit=0 -fsanitize=alignment,bounds
              -fno-sanitize-recover=all -Wno-psabi)
    set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${flags}")

    target_sources(${target} PRIVATE ${ARGN})
    target_include_directories(${target} BEFORE PRIVATE "${simulator}/emulation")
    target_link_libraries(${target} PRIVATE sim_runtime)
    target_link_options(${target} PRIVATE -fsanitize=undefined)
    set_target_properties(${target} PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
endfunction()

# Programs in this folder load it, because it lies beside them.
add_library(rondo_cuda_sim MODULE)
set(example "${PROJECT_SOURCE_DIR}/examples/custom_layer.cu") # for tests/examples to link to
rondo_simulate(rondo_cuda_sim ${rondo_cuda_sources} "${example}")
set_property(SOURCE "${example}" APPEND PROPERTY COMPILE_OPTIONS -fvisibility=default)
target_link_libraries(rondo_cuda_sim PRIVATE rondo_cuda_helpers)
# Its calls must reach the doubles even if a CUDA-aware MPI has loaded the real libraries.
target_link_options(rondo_cuda_sim PRIVATE LINKER:-Bsymbolic)
# A missing double or helper fails the link. Only these come from the program.
set(imports rondo_fail rondo_error_message rondo_log)
list(TRANSFORM imports PREPEND LINKER:--ignore-unresolved-symbol=)
target_link_options(rondo_cuda_sim PRIVATE LINKER:--no-undefined ${imports})
set_target_properties(rondo_cuda_sim PROPERTIES
    OUTPUT_NAME rondo-cuda LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
rondo_add_qualifier(rondo_sim_qualify rondo_cuda_sim)
add_dependencies(test_support rondo_cuda_sim)
add_subdirectory(cudnn)
get_property(has_jpeg GLOBAL PROPERTY RONDO_HAS_JPEG)
if(has_jpeg)
    find_package(JPEG)
    target_sources(rondo_cuda_sim PRIVATE nvjpeg/nvjpeg.c)
    target_link_libraries(rondo_cuda_sim PRIVATE JPEG::JPEG)
endif()

add_executable(rondo-sim)
target_link_libraries(rondo-sim PRIVATE rondo_cli_objects rondo_serve rondo_internal)
set_target_properties(rondo-sim PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(rondo-sim rondo_cuda_sim)

# The Hopper kernels, and the program that qualifies them.

# rondo_add_qualifier(<target> <module>): rondo-cuda-qualify, built with a module and beside it.
function(rondo_add_qualifier target module)
    add_executable(${target} "${PROJECT_SOURCE_DIR}/backends/qualify/main.c")
    target_link_libraries(${target} PRIVATE rondo_settings rondo ${CMAKE_DL_LIBS})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME rondo-cuda-qualify INSTALL_RPATH $ORIGIN)
    add_dependencies(${module} ${target})
endfunction()

# rondo_use_hopper(<target>): as rondo_use_cuda, for sm_90a alone. wgmma runs on no other chip.
function(rondo_use_hopper target)
    rondo_use_cuda(${target})
    set(flags -Xcompiler=-Wno-psabi -Xptxas=--warn-on-local-memory-usage)
    # ptxas only mentions that it has serialised wgmma, which can halve a kernel's speed.
    get_target_property(launcher ${target} CUDA_COMPILER_LAUNCHER)
    if(NOT launcher)
        set(launcher "")
    endif()
    if(RONDO_WERROR)
        list(PREPEND launcher "${PROJECT_SOURCE_DIR}/cmake/forbid-serialised-wgmma")
        list(APPEND flags -Xptxas=-v)
    endif()
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
    set_target_properties(${target} PROPERTIES
        CUDA_ARCHITECTURES 90a-real CUDA_COMPILER_LAUNCHER "${launcher}")
endfunction()

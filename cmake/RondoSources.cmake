# A source file's name says how it is built, so adding one needs no change here:
#   cpu*.c              once for each instruction set
#   cuda*.c, cuda*.cu   into librondo-cuda.so
#   any other .c        once, into librondo

# Sets `result` to the files named <prefix>*.c under the given top-level folders.
function(rondo_find_sources result prefix)
    list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/${prefix}*.c" OUTPUT_VARIABLE globs)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS ${globs})
    set(${result} ${found} PARENT_SCOPE)
endfunction()

# rondo_add_cpu_kernels(<isa> LANES <floats a vector> [FLAGS <flag>...] INTO <target>...)
function(rondo_add_cpu_kernels isa)
    cmake_parse_arguments(arg "" LANES "FLAGS;INTO" ${ARGN})
    rondo_find_sources(sources cpu layers optim engine)
    add_library(rondo_cpu_${isa} OBJECT ${sources})
    target_link_libraries(rondo_cpu_${isa} PRIVATE rondo_settings OpenMP::OpenMP_C)
    target_compile_definitions(rondo_cpu_${isa} PRIVATE SIMD_ISA=${isa} SIMD_LANES=${arg_LANES})
    target_compile_options(rondo_cpu_${isa} PRIVATE
        -ffp-contract=fast -fno-math-errno ${arg_FLAGS}
        # GCC would turn short copy loops into calls.
        $<$<C_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)
    foreach(target IN LISTS arg_INTO)
        target_sources(${target} PRIVATE $<TARGET_OBJECTS:rondo_cpu_${isa}>)
    endforeach()
endfunction()

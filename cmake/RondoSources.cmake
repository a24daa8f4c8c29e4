# A source's path says how it is built, so adding one needs no change here:
#   cpu*.c, or under cpu/                 once for each instruction set
#   cuda*.c and cuda*.cu, or under cuda/  into librondo-cuda.so
#   any other .c                          once, into librondo
set(folders core layers optim comm engine report diagnostics backends)
list(TRANSFORM folders APPEND /*.c OUTPUT_VARIABLE c_globs)
list(TRANSFORM folders APPEND /*.cu OUTPUT_VARIABLE cu_globs)
file(GLOB_RECURSE found RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS ${c_globs} ${cu_globs}
     data/loader/cuda/*.c data/loader/cuda/*.cu)
list(FILTER found EXCLUDE REGEX "^(engine/onnx|backends/qualify)/") # these have rules of their own
foreach(kind cpu cuda)
    set(rondo_${kind}_sources ${found})
    list(FILTER rondo_${kind}_sources INCLUDE REGEX "/${kind}")
    list(REMOVE_ITEM found ${rondo_${kind}_sources})
    list(TRANSFORM rondo_${kind}_sources PREPEND "${PROJECT_SOURCE_DIR}/")
endforeach()
set(rondo_library_sources ${found})

# Stateless, so the library, its GPU back end and the command each link a copy.
file(GLOB util_sources CONFIGURE_DEPENDS util/*.c)
add_library(rondo_util STATIC ${util_sources})
target_link_libraries(rondo_util PUBLIC rondo_settings)

# rondo_add_cpu_kernels(<isa> LANES <floats a vector> [FLAGS <flag>...] INTO <target>...)
function(rondo_add_cpu_kernels isa)
    cmake_parse_arguments(arg "" LANES "FLAGS;INTO" ${ARGN})
    add_library(rondo_cpu_${isa} OBJECT ${rondo_cpu_sources})
    target_link_libraries(rondo_cpu_${isa} PRIVATE rondo_settings OpenMP::OpenMP_C)
    target_compile_definitions(rondo_cpu_${isa} PRIVATE SIMD_ISA=${isa} SIMD_LANES=${arg_LANES})
    target_compile_options(rondo_cpu_${isa} PRIVATE
        -ffp-contract=fast -fno-math-errno ${arg_FLAGS}
        # GCC would turn short copy loops into calls, and on AArch64 hoist loads until a tile spills.
        $<$<C_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns -fno-schedule-insns>)
    foreach(target IN LISTS arg_INTO)
        target_sources(${target} PRIVATE $<TARGET_OBJECTS:rondo_cpu_${isa}>)
    endforeach()
endfunction()

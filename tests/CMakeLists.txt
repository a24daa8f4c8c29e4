pkg_check_modules(CHECK IMPORTED_TARGET check)
if(NOT CHECK_FOUND)
    message(STATUS "Check was not found, so the tests are left out (Debian's package is check)")
    return()
endif()

# Test programs hold the library's code, so they load the librondo-cuda.so that lies beside them:
# the simulated one.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC rondo_internal PkgConfig::CHECK)

# The kernels at AVX-512's width, lowered by the compiler, so that any processor tests that width.
rondo_add_cpu_kernels(wide LANES 16 FLAGS -O1 -Wno-psabi INTO test_support)

# Lets Open MPI 4 and 5 start any number of ranks on this host, quickly, as any user.
set(test_environment
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=^openib,ofi,uct,tcp OMPI_MCA_ess_singleton_isolated=1
    OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_odls_base_sigkill_timeout=0 OMP_WAIT_POLICY=passive
    "XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache"
    # GCC 12's leak checker guesses the bounds of a plug-in's thread-locals, and can crash on them.
    ASAN_OPTIONS=intercept_tls_get_addr=0
    "LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.supp:print_suppressions=0")

# rondo_test_program(<name> <source>...): a Check program whose sources define test_suite().
function(rondo_test_program name)
    add_executable(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE test_support)
    set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
endfunction()

# rondo_test(<name> [ALONE] [RANKS <count>...] [ENVIRONMENT <NAME=value>...] COMMAND <program> <argument>...)
# With RANKS, one test under mpirun for each count. A test that sets short timeouts runs ALONE, so
# that other tests cannot starve its ranks into a false stall.
function(rondo_test name)
    cmake_parse_arguments(arg ALONE "" "RANKS;ENVIRONMENT;COMMAND" ${ARGN})
    set(names ${name})
    if(arg_RANKS)
        list(POP_FRONT arg_COMMAND program)
        list(TRANSFORM arg_RANKS PREPEND ${name}.np OUTPUT_VARIABLE names)
        list(APPEND arg_ENVIRONMENT RONDO_TEST_MPI=1)
        foreach(ranks IN LISTS arg_RANKS)
            add_test(NAME ${name}.np${ranks}
                     COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
                             $<TARGET_FILE:${program}> ${arg_COMMAND})
        endforeach()
    else()
        add_test(NAME ${name} COMMAND ${arg_COMMAND})
    endif()
    foreach(test IN LISTS names)
        # Jobs of Open MPI 4 that share this folder can remove it under each other.
        string(MD5 key "${PROJECT_BINARY_DIR} ${test}")
        set(own_folder OMPI_MCA_orte_top_session_dir=/tmp/rondo-mpi-${key})
        set_tests_properties(${test} PROPERTIES
            ENVIRONMENT "${test_environment};${own_folder};${arg_ENVIRONMENT}"
            TIMEOUT 600 SKIP_RETURN_CODE 77 RUN_SERIAL ${arg_ALONE})
    endforeach()
endfunction()

# rondo_kernel_test(<name> <program>): runs the program on each back end; see support/devices.h.
# It does not fork, since neither CUDA nor OpenMP survives that.
function(rondo_kernel_test name program)
    set(devices portable avx2 avx512 wide)
    if(TARGET rondo_cuda_sim)
        list(APPEND devices cuda-fp32 cuda-bf16)
    endif()
    foreach(device IN LISTS devices)
        rondo_test(${name}.${device} ENVIRONMENT RONDO_TEST_DEVICE=${device} CK_FORK=no
                   COMMAND ${program})
    endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
list(PREPEND suites "${CMAKE_CURRENT_SOURCE_DIR}/sim/CMakeLists.txt") # others build on it
list(REMOVE_DUPLICATES suites)
foreach(suite IN LISTS suites)
    cmake_path(GET suite PARENT_PATH folder)
    add_subdirectory("${folder}")
endforeach()

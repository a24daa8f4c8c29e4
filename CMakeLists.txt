cmake_minimum_required(VERSION 3.22)
project(rondo VERSION 0.2.0 LANGUAGES C DESCRIPTION "Data-parallel training in C")

option(RONDO_PROGRAMS "Build the command, benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})
option(RONDO_TESTS "Build the tests, if Check is installed" ${PROJECT_IS_TOP_LEVEL})
option(RONDO_WERROR "Treat compiler warnings as errors" OFF)
option(RONDO_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(RondoCompiler)
include(RondoDependencies)
include(RondoSources)

# All of the library's code. Tests link it directly, to reach what librondo hides.
add_library(rondo_objects OBJECT ${rondo_library_sources})
target_link_libraries(rondo_objects
    PUBLIC rondo_util MPI::MPI_C OpenMP::OpenMP_C PkgConfig::JANSSON Threads::Threads
           ${CMAKE_DL_LIBS} m)
add_subdirectory(data)
include(RondoOnnx)

add_library(rondo_internal STATIC EXCLUDE_FROM_ALL)
add_library(rondo SHARED)
target_link_libraries(rondo_internal PUBLIC rondo_objects)
target_link_libraries(rondo PRIVATE rondo_objects)

rondo_add_cpu_kernels(portable LANES 4 INTO rondo rondo_internal)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    rondo_add_cpu_kernels(avx2 LANES 8 FLAGS -mavx2 -mfma INTO rondo rondo_internal)
    rondo_add_cpu_kernels(avx512 LANES 16 FLAGS -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma
                          INTO rondo rondo_internal)
endif()

add_library(rondo::rondo ALIAS rondo)
target_include_directories(rondo PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(rondo PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

include(RondoCuda)
include(RondoFortran)
if(RONDO_PROGRAMS OR RONDO_TESTS)
    add_subdirectory(serve)
    add_subdirectory(cli)
    add_subdirectory(benchmarks)
    add_subdirectory(examples)
endif()
include(RondoInstall)

if(RONDO_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()

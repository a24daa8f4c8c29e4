# Builds with rondo, or alone against an installed one:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
project(rondo_examples LANGUAGES C)

if(NOT TARGET rondo::rondo)
    find_package(rondo REQUIRED)
endif()
find_package(MPI REQUIRED COMPONENTS C)

# The custom layer has CUDA kernels, wherever there is a compiler for them. This comes first, since
# a target takes its GPU architectures when it is made.
if(PROJECT_IS_TOP_LEVEL)
    include(CheckLanguage)
    check_language(CUDA)
endif()
set(with_cuda OFF)
if(CMAKE_CUDA_COMPILER AND (PROJECT_IS_TOP_LEVEL OR TARGET rondo_cuda))
    enable_language(CUDA)
    set(with_cuda ON)
endif()

foreach(example convolution custom_layer custom_model in_simulation)
    add_executable(${example} ${example}.c)
    target_link_libraries(${example} PRIVATE rondo::rondo m $<TARGET_NAME_IF_EXISTS:rondo_settings>)
endforeach()
target_link_libraries(custom_model PRIVATE MPI::MPI_C)
target_link_libraries(in_simulation PRIVATE MPI::MPI_C)

if(with_cuda)
    target_sources(custom_layer PRIVATE custom_layer.cu)
    target_compile_definitions(custom_layer PRIVATE WITH_CUDA)
endif()

# The Fortran example needs rondo's module, and MPI's mpi_f08.
if(PROJECT_IS_TOP_LEVEL AND TARGET rondo::fortran)
    check_language(Fortran)
    if(CMAKE_Fortran_COMPILER)
        enable_language(Fortran)
        find_package(MPI COMPONENTS Fortran)
        set(RONDO_MPI_F08 ${MPI_Fortran_HAVE_F08_MODULE})
    endif()
endif()
if(RONDO_MPI_F08)
    add_executable(surrogate surrogate.f90)
    target_link_libraries(surrogate
        PRIVATE rondo::fortran MPI::MPI_Fortran $<TARGET_NAME_IF_EXISTS:rondo_settings>)
endif()

# librondo-cuda.so, the GPU back end. Where the CUDA and NCCL headers are found, this also
# defines rondo_cuda_headers, from which tests/sim builds the simulated one.
set(RONDO_CUDA AUTO CACHE STRING
    "The GPU back end: ON, OFF, AUTO (if CUDA and NCCL are found), or SIMULATED (for tests only)")
set_property(CACHE RONDO_CUDA PROPERTY STRINGS AUTO ON OFF SIMULATED)

set(default_architectures 80 90a-real) # later chips run the PTX of 80; that of 90a would not load
set(architectures ${default_architectures})
if(DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(architectures ${CMAKE_CUDA_ARCHITECTURES})
elseif(DEFINED ENV{CUDAARCHS})
    set(architectures $ENV{CUDAARCHS})
endif()
set(RONDO_CUDA_ARCHITECTURES "${architectures}" CACHE STRING
    "GPUs to build for, written like CMAKE_CUDA_ARCHITECTURES")

set(RONDO_CUDA_MISSING "RONDO_CUDA=ON" CACHE INTERNAL "What the GPU back end lacks, if anything")
if(NOT RONDO_CUDA)
    message(STATUS "RONDO_CUDA is off, so rondo will run on the CPU only")
    return()
endif()

function(rondo_leave_out_cuda missing remedy)
    set(RONDO_CUDA_MISSING "${missing}" CACHE INTERNAL "")
    set(cause "${missing} was not found: ${remedy}")
    if(NOT RONDO_CUDA STREQUAL AUTO)
        message(FATAL_ERROR "RONDO_CUDA is ${RONDO_CUDA}, but ${cause}.")
    endif()
    message(NOTICE "rondo will run on the CPU only, because ${cause}.")
endfunction()

find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_FOUND OR CUDAToolkit_VERSION VERSION_LESS 12 OR NOT TARGET CUDA::cublas)
    rondo_leave_out_cuda("the CUDA toolkit (nvcc 12 or 13, with cuBLAS)"
        "install it or load its module, and put nvcc on PATH or set CUDAToolkit_ROOT")
    return()
endif()

# pip's NCCL has no unversioned name.
set(nccl_hints ${NCCL_ROOT} ENV NCCL_ROOT ENV NCCL_HOME)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${nccl_hints} ${CUDAToolkit_INCLUDE_DIRS}
          PATH_SUFFIXES include)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR
             HINTS ${nccl_hints} ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib lib64)
set(nccl_version 0)
if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    file(STRINGS "${NCCL_INCLUDE_DIR}/nccl.h" lines REGEX "^#define NCCL_(MAJOR|MINOR|PATCH) ")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
    list(JOIN numbers . nccl_version)
endif()
if(nccl_version VERSION_LESS 2.14) # which brought ncclCommInitRankConfig and ncclCommFinalize
    set(remedy "install it or load its module, or set NCCL_ROOT to its prefix")
    if(nccl_version)
        string(PREPEND remedy "${NCCL_INCLUDE_DIR} has only ${nccl_version}; ")
    endif()
    unset(NCCL_INCLUDE_DIR CACHE) # so that the next try takes both from one place
    unset(NCCL_LIBRARY CACHE)
    rondo_leave_out_cuda("NCCL 2.14 or later (libnccl-dev)" "${remedy}")
    return()
endif()

enable_language(CXX)

add_library(rondo_cuda_headers INTERFACE)
target_include_directories(rondo_cuda_headers SYSTEM
    INTERFACE "${NCCL_INCLUDE_DIR}" ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(rondo_cuda_headers INTERFACE rondo_settings ${CMAKE_DL_LIBS} m)

# librondo hides its internals, so the module has its own copy of the stateless ones that it calls.
add_library(rondo_cuda_helpers STATIC comm/nccl_settings.c core/device.c core/group.c
            core/os/child.c core/os/thread.c layers/layer.c layers/window.c)
target_link_libraries(rondo_cuda_helpers PUBLIC rondo_util)
target_link_options(rondo_cuda_helpers INTERFACE LINKER:--build-id) # in the autotune cache's key

include(RondoHopper)

if(RONDO_CUDA STREQUAL SIMULATED)
    return()
endif()
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
endif()
enable_language(CUDA)
set(RONDO_CUDA_MISSING "" CACHE INTERNAL "")

# Blackwell's machine code is assembled from the PTX of 80, which CUDA_ARCHITECTURES cannot say.
# Compiled from source for 100 or 120, the same kernels spill registers and take longer to build.
set(rondo_blackwell_flags "")
if(RONDO_CUDA_ARCHITECTURES STREQUAL default_architectures AND
   CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    set(rondo_blackwell_flags -gencode=arch=compute_80,code=sm_100
                              -gencode=arch=compute_80,code=sm_120)
    set(also_built_for " and Blackwell")
endif()

# rondo_use_cuda(<target>): compiles and links a target as the back end is.
function(rondo_use_cuda target)
    target_link_libraries(${target} PRIVATE rondo_cuda_headers CUDA::cublas)
    set_target_properties(${target} PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden
                          CUDA_ARCHITECTURES "${RONDO_CUDA_ARCHITECTURES}")
    # CMake leaves the toolkit's folder out of run paths, though the loader may not know it.
    cmake_path(GET CUDA_cublas_LIBRARY PARENT_PATH cublas_folder)
    set_target_properties(${target} PROPERTIES BUILD_RPATH "${cublas_folder}"
                          INSTALL_RPATH "$ORIGIN;${cublas_folder}" INSTALL_RPATH_USE_LINK_PATH ON)
    set(flags -Xcompiler=-Wall,-Wextra,-Wno-unused-parameter -Xptxas=--warn-on-spills -lineinfo)
    list(APPEND flags --threads=0) # a file's architectures side by side
    set(has_ptx_of_80 "$<IN_LIST:80,$<TARGET_PROPERTY:CUDA_ARCHITECTURES>>")
    list(APPEND flags "$<${has_ptx_of_80}:${rondo_blackwell_flags}>")
    if(RONDO_WERROR)
        list(APPEND flags --Werror=all-warnings -Xptxas=--warning-as-error -Xcompiler=-Werror)
    endif()
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endfunction()

set(hopper_kernels ${rondo_cuda_sources})
list(FILTER hopper_kernels INCLUDE REGEX "/hopper/[^/]*\\.cu$")
add_library(rondo_cuda_hopper OBJECT ${hopper_kernels})
rondo_use_hopper(rondo_cuda_hopper)

set(other_sources ${rondo_cuda_sources})
list(REMOVE_ITEM other_sources ${hopper_kernels})
add_library(rondo_cuda MODULE ${other_sources} $<TARGET_OBJECTS:rondo_cuda_hopper>)
rondo_add_qualifier(rondo_cuda_qualify rondo_cuda)
rondo_use_cuda(rondo_cuda)
target_link_libraries(rondo_cuda PRIVATE rondo_cuda_helpers rondo "${NCCL_LIBRARY}")
target_link_options(rondo_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(rondo_cuda PROPERTIES OUTPUT_NAME rondo-cuda)
message(STATUS "Building the GPU back end with CUDA ${CUDAToolkit_VERSION} for "
               "${RONDO_CUDA_ARCHITECTURES}${also_built_for}, and ${NCCL_LIBRARY}")

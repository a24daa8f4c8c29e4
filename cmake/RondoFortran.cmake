# rondo::fortran, the module `rondo`. RONDO_MPI_F08 says whether it also takes a type(MPI_Comm).
get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
set(wanted ${PROJECT_IS_TOP_LEVEL})
if(Fortran IN_LIST languages) # in a project that has fetched rondo
    set(wanted ON)
endif()
option(RONDO_FORTRAN "Build the Fortran module, if there is a compiler" ${wanted})
set(RONDO_MPI_F08 OFF)
if(NOT RONDO_FORTRAN)
    return()
endif()

include(CheckLanguage)
check_language(Fortran)
if(NOT CMAKE_Fortran_COMPILER)
    unset(CMAKE_Fortran_COMPILER CACHE) # so that one installed later is found
    message(STATUS "The Fortran module is left out: it needs a compiler, such as gfortran")
    return()
endif()
enable_language(Fortran)

include(CheckSourceCompiles)
check_source_compiles(Fortran [[
    subroutine probe(array) bind(C)
        real, pointer, intent(in) :: array(..)
        select rank (array)
        rank (1)
            error stop repeat('x', size(array))
        end select
    end subroutine
    end]] RONDO_FORTRAN_2018 SRC_EXT f90)
# Version 12 rewrote how gfortran passes arrays to bind(C) procedures.
if(NOT RONDO_FORTRAN_2018 OR
   (CMAKE_Fortran_COMPILER_ID STREQUAL GNU AND CMAKE_Fortran_COMPILER_VERSION VERSION_LESS 12))
    message(STATUS "The Fortran module is left out: it needs Fortran 2018, as in gfortran 12")
    return()
endif()

file(GLOB fortran_sources CONFIGURE_DEPENDS fortran/*.[fF]90)
add_library(rondo_fortran SHARED ${fortran_sources})
add_library(rondo::fortran ALIAS rondo_fortran)
target_link_libraries(rondo_fortran PUBLIC rondo PRIVATE rondo_settings)
target_include_directories(rondo_fortran INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/modules>)
set_target_properties(rondo_fortran PROPERTIES
    OUTPUT_NAME rondo-fortran EXPORT_NAME fortran
    Fortran_MODULE_DIRECTORY "${PROJECT_BINARY_DIR}/modules"
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# Where rondo's MPI has no Fortran bindings, the search may find those of another MPI.
find_package(MPI QUIET COMPONENTS Fortran)
cmake_path(GET MPI_C_COMPILER PARENT_PATH c_wrappers)
cmake_path(GET MPI_Fortran_COMPILER PARENT_PATH fortran_wrappers)
if(MPI_Fortran_FOUND AND MPI_Fortran_HAVE_F08_MODULE AND c_wrappers STREQUAL fortran_wrappers)
    set(RONDO_MPI_F08 ON)
    target_compile_definitions(rondo_fortran PRIVATE RONDO_MPI_F08)
    target_link_libraries(rondo_fortran PRIVATE MPI::MPI_Fortran)
else()
    message(STATUS "MPI has no mpi_f08, so the Fortran module takes only integer communicators")
endif()

# rondo_settings: the flags and include paths of every target in the project.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_library(rondo_settings INTERFACE)
target_include_directories(rondo_settings
    INTERFACE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(rondo_settings
    INTERFACE _GNU_SOURCE RONDO_VERSION="${PROJECT_VERSION}")

# The kernels name AVX-512 BF16 and AMX in assembly, which needs binutils 2.36 or Clang 11.
include(CheckCSourceCompiles)
check_c_source_compiles([[int main(void) { __asm__("vdpbf16ps %zmm0, %zmm1, %zmm2"); __asm__("tilerelease"); }]]
                        HAVE_BF16_INSTRUCTIONS)
if(HAVE_BF16_INSTRUCTIONS)
    target_compile_definitions(rondo_settings INTERFACE HAVE_BF16_INSTRUCTIONS)
endif()

# Functions in tables take their table's parameters whether they use them or not.
set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
             -Wformat=2 -Wno-format-nonliteral -Wno-unused-parameter)
set(gfortran_warnings -std=f2018 -Wall -Wextra -Wpedantic -Wimplicit-interface)
if(RONDO_WERROR)
    list(APPEND warnings -Werror)
    list(APPEND gfortran_warnings -Werror)
endif()
target_compile_options(rondo_settings INTERFACE "$<$<COMPILE_LANGUAGE:C>:${warnings}>"
                       "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:${gfortran_warnings}>")

if(RONDO_SANITIZE)
    set(sanitizers -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all
                   -fno-omit-frame-pointer)
    target_compile_options(rondo_settings INTERFACE "$<$<COMPILE_LANGUAGE:C,CXX>:${sanitizers}>")
    target_link_options(rondo_settings INTERFACE "$<HOST_LINK:${sanitizers}>")
    # Every program takes this, the rondo command included.
    set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
    add_library(rondo_mpi_leaks OBJECT "${PROJECT_SOURCE_DIR}/tests/support/sanitizer/mpi_leaks.c")
    target_compile_options(rondo_mpi_leaks PRIVATE ${warnings})
    target_link_libraries(rondo_mpi_leaks PRIVATE MPI::MPI_C)
    target_link_libraries(rondo_settings
        INTERFACE "$<${is_program}:$<TARGET_OBJECTS:rondo_mpi_leaks>;MPI::MPI_C>")
endif()

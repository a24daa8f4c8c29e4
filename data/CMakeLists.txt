# Data sets, the loader and packing.

set(HDF5_PREFER_PARALLEL OFF) # every rank reads its own samples, so MPI-IO has nothing to add
find_package(HDF5 COMPONENTS C)
rondo_require(HDF5_FOUND HDF5 libhdf5-dev)
if(HDF5_VERSION VERSION_LESS 1.10.7)
    message(FATAL_ERROR "rondo needs HDF5 1.10.7 or later, but found ${HDF5_VERSION}")
endif()
find_package(ZLIB)
rondo_require(ZLIB_FOUND zlib zlib1g-dev)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/(image/(bmp|exif|jpeg|png|tiff|webp)|unicode)[^/]*$")

# An imported target is known only in the folder that found it, so these go by their paths.
function(rondo_data_uses include_dirs libraries)
    target_include_directories(rondo_objects SYSTEM PUBLIC ${include_dirs})
    target_link_libraries(rondo_objects PUBLIC ${libraries})
endfunction()
rondo_data_uses("${HDF5_C_INCLUDE_DIRS}" "${HDF5_C_LIBRARIES}")
rondo_data_uses("${ZLIB_INCLUDE_DIRS}" "${ZLIB_LIBRARIES}")

# Debian's libjpeg-dev is libjpeg-turbo; plain libjpeg cannot decode part of a photo.
include(CheckLibraryExists)
find_package(JPEG QUIET)
if(JPEG_FOUND)
    check_library_exists("${JPEG_LIBRARIES}" jpeg_crop_scanline "" JPEG_IS_TURBO)
    set(JPEG_FOUND ${JPEG_IS_TURBO})
endif()
find_package(PNG QUIET)
foreach(format JPEG PNG)
    string(TOLOWER ${format} name)
    if(${format}_FOUND)
        list(APPEND sources image/${name}.c)
        rondo_data_uses("${${format}_INCLUDE_DIRS}" "${${format}_LIBRARIES}")
    else()
        list(APPEND sources image/${name}_absent.c)
        message(STATUS "${format} files are left out (Debian's package is lib${name}-dev)")
    endif()
    set_property(GLOBAL PROPERTY RONDO_HAS_${format} ${${format}_FOUND})
endforeach()

# rondo_data_option(<NAME> <source> <what> <Debian's package> <pkg-config module>...): builds
# <source>.c if the modules are there, and otherwise <source>_absent.c.
macro(rondo_data_option name source what package)
    pkg_check_modules(${name} QUIET ${ARGN})
    if(${name}_FOUND)
        list(APPEND sources ${source}.c)
        rondo_data_uses("${${name}_INCLUDE_DIRS}" "${${name}_LINK_LIBRARIES}")
    else()
        list(APPEND sources ${source}_absent.c)
        message(STATUS "${what} left out (Debian's package is ${package})")
    endif()
    set_property(GLOBAL PROPERTY RONDO_HAS_${name} ${${name}_FOUND})
endmacro()
rondo_data_option(TIFF image/tiff "TIFF files are" libtiff-dev libtiff-4>=4.5)
rondo_data_option(WEBP image/webp "WebP files are" libwebp-dev libwebp libwebpdemux)
rondo_data_option(BMP image/bmp "BMP files are" libstb-dev stb)
rondo_data_option(EXIF image/exif "EXIF rotation is" libexif-dev libexif)
rondo_data_option(UNICODE unicode "Unicode normalisation is" libutf8proc-dev libutf8proc)

target_sources(rondo_objects PRIVATE ${sources})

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
list(FILTER sources EXCLUDE REGEX "/loader/cuda/[^/]*$") # part of the GPU back end
list(FILTER sources EXCLUDE REGEX "/(image/(bmp|exif|jpeg|png|tiff|webp)|unicode|table/csv|numpy/npz)[^/]*$")

# An imported target is known only in the folder that found it, so these go by their paths.
function(rondo_data_uses include_dirs libraries)
    target_include_directories(rondo_objects SYSTEM PUBLIC ${include_dirs})
    target_link_libraries(rondo_objects PUBLIC ${libraries})
endfunction()
rondo_data_uses("${HDF5_C_INCLUDE_DIRS}" "${HDF5_C_LIBRARIES}")
rondo_data_uses("${ZLIB_INCLUDE_DIRS}" "${ZLIB_LIBRARIES}")

# A prefix such as conda's has GNU's iconv.h, which hides the C library's and needs its own library.
get_target_property(prefixes rondo_objects INCLUDE_DIRECTORIES)
list(APPEND prefixes ${MPI_C_INCLUDE_DIRS})
list(TRANSFORM prefixes APPEND /../lib)
find_library(ICONV_LIBRARY iconv HINTS ${prefixes})
if(ICONV_LIBRARY)
    target_link_libraries(rondo_objects PUBLIC "${ICONV_LIBRARY}")
endif()

# Debian's libjpeg-dev is libjpeg-turbo; plain libjpeg cannot decode part of a photo.
include(CheckLibraryExists)
find_package(JPEG QUIET)
if(JPEG_FOUND)
    check_library_exists("${JPEG_LIBRARIES}" jpeg_crop_scanline "" JPEG_IS_TURBO)
    set(JPEG_FOUND ${JPEG_IS_TURBO})
endif()
find_package(PNG QUIET)
pkg_check_modules(TIFF QUIET libtiff-4>=4.5)
pkg_check_modules(WEBP QUIET libwebp libwebpdemux)
pkg_check_modules(BMP QUIET stb)
pkg_check_modules(EXIF QUIET libexif)
pkg_check_modules(UNICODE QUIET libutf8proc)
pkg_check_modules(ZIP QUIET libzip)
find_path(CSV_INCLUDE_DIRS csv.h)
find_library(CSV_LIBRARIES csv)
if(CSV_INCLUDE_DIRS AND CSV_LIBRARIES)
    set(CSV_FOUND TRUE)
endif()

# Builds `source` if the library `name` was found, and otherwise its stand-in in absent.c.
macro(rondo_data_option name source libraries what package)
    if(${name}_FOUND)
        list(APPEND sources ${source})
        rondo_data_uses("${${name}_INCLUDE_DIRS}" "${${libraries}}")
    else()
        target_compile_definitions(rondo_objects PRIVATE WITHOUT_${name})
        message(STATUS "${what} left out (Debian's package is ${package})")
    endif()
    set_property(GLOBAL PROPERTY RONDO_HAS_${name} ${${name}_FOUND})
endmacro()
rondo_data_option(JPEG image/jpeg.c JPEG_LIBRARIES "JPEG files are" libjpeg-dev)
rondo_data_option(PNG image/png.c PNG_LIBRARIES "PNG files are" libpng-dev)
rondo_data_option(TIFF image/tiff.c TIFF_LINK_LIBRARIES "TIFF files are" libtiff-dev)
rondo_data_option(WEBP image/webp.c WEBP_LINK_LIBRARIES "WebP files are" libwebp-dev)
rondo_data_option(BMP image/bmp.c BMP_LINK_LIBRARIES "BMP files are" libstb-dev)
rondo_data_option(EXIF image/exif.c EXIF_LINK_LIBRARIES "EXIF rotation is" libexif-dev)
rondo_data_option(UNICODE unicode.c UNICODE_LINK_LIBRARIES "Unicode normalisation is" libutf8proc-dev)
rondo_data_option(CSV table/csv.c CSV_LIBRARIES "CSV files are" libcsv-dev)
rondo_data_option(ZIP numpy/npz.c ZIP_LINK_LIBRARIES ".npz files are" libzip-dev)

target_sources(rondo_objects PRIVATE ${sources})

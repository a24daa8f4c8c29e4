# The system libraries that every build needs. data/ finds its own.

# Stops the configuration, naming what to install, unless `found` is true.
function(rondo_require found library package)
    if(NOT ${found})
        message(FATAL_ERROR "rondo needs ${library}. On Debian or Ubuntu, install ${package}; on a "
                            "cluster, load its module or add its prefix to CMAKE_PREFIX_PATH.")
    endif()
endfunction()

find_package(Threads REQUIRED)
find_package(OpenMP COMPONENTS C)
rondo_require(OpenMP_C_FOUND "a compiler with OpenMP" "gcc, or libomp-dev for Clang")
find_package(MPI COMPONENTS C)
rondo_require(MPI_C_FOUND MPI "libopenmpi-dev and openmpi-bin")
find_package(PkgConfig)
rondo_require(PKG_CONFIG_FOUND pkg-config pkg-config)
pkg_check_modules(JANSSON IMPORTED_TARGET jansson)
rondo_require(JANSSON_FOUND Jansson libjansson-dev)

# The inference server, which needs libmicrohttpd. Sets the global property RONDO_HAS_SERVER.
option(RONDO_SERVE "Build 'rondo serve', if libmicrohttpd is installed" ON)
pkg_check_modules(MICROHTTPD QUIET IMPORTED_TARGET GLOBAL libmicrohttpd>=0.9.75)

add_library(rondo_serve STATIC)
target_link_libraries(rondo_serve PUBLIC rondo_util)
if(NOT (RONDO_SERVE AND MICROHTTPD_FOUND))
    message(STATUS "'rondo serve' is left out (it needs RONDO_SERVE, and libmicrohttpd 0.9.75 or "
                   "later; Debian's package is libmicrohttpd-dev)")
    target_sources(rondo_serve PRIVATE absent.c)
    return()
endif()

set_property(GLOBAL PROPERTY RONDO_HAS_SERVER ON)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/absent\\.c$")
target_sources(rondo_serve PRIVATE ${sources})
target_link_libraries(rondo_serve
    PRIVATE PkgConfig::MICROHTTPD PkgConfig::JANSSON MPI::MPI_C Threads::Threads m)

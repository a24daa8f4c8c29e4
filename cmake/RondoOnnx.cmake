# ONNX import and export, which need protobuf-c's library and its compiler. Sets rondo_has_onnx.
option(RONDO_ONNX "Build ONNX import and export, if protobuf-c is installed" ON)
pkg_check_modules(PROTOBUF_C QUIET libprotobuf-c)
find_program(PROTOC_C NAMES protoc-c)
set(onnx "${PROJECT_SOURCE_DIR}/engine/onnx")
target_sources(rondo_objects PRIVATE "${onnx}/onnx.c")

if(NOT (RONDO_ONNX AND PROTOBUF_C_FOUND AND PROTOC_C))
    set(rondo_has_onnx OFF)
    message(STATUS "ONNX is left out (it needs RONDO_ONNX, and Debian's packages "
                   "libprotobuf-c-dev and protobuf-c-compiler)")
    target_sources(rondo_objects PRIVATE "${onnx}/absent.c")
    add_custom_target(rondo_generated)
    return()
endif()

set(rondo_has_onnx ON)
set(generated "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
add_custom_command(OUTPUT "${generated}/onnx.pb-c.c" "${generated}/onnx.pb-c.h"
    COMMAND "${PROTOC_C}" "--proto_path=${onnx}" "--c_out=${generated}" "${onnx}/onnx.proto"
    DEPENDS "${onnx}/onnx.proto" VERBATIM)
add_custom_target(rondo_generated DEPENDS "${generated}/onnx.pb-c.h") # for linters
add_dependencies(rondo_objects rondo_generated)
set_source_files_properties("${generated}/onnx.pb-c.c" PROPERTIES COMPILE_OPTIONS -w)
file(GLOB onnx_sources CONFIGURE_DEPENDS "${onnx}/export/*.c" "${onnx}/import/*.c")
target_sources(rondo_objects PRIVATE ${onnx_sources} "${generated}/onnx.pb-c.c")
target_include_directories(rondo_objects SYSTEM PRIVATE "${generated}" ${PROTOBUF_C_INCLUDE_DIRS})
target_link_libraries(rondo_objects PUBLIC ${PROTOBUF_C_LINK_LIBRARIES})

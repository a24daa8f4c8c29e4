/* Stands in for import/ and export/ in a build without protobuf-c. */
#include "engine/onnx/onnx.h"

static rondo_status fail_as_absent(void)
{
    return FAIL(RONDO_ERROR_UNAVAILABLE,
                "this rondo was built without ONNX export and import; install protobuf-c (Debian's "
                "libprotobuf-c-dev and protobuf-c-compiler), and build again");
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
rondo_status onnx_import(rondo_graph *graph, const char *path, bool tells, rondo_value *x)
{
    return fail_as_absent();
}

rondo_status onnx_export(const struct onnx_export *what, const char *path)
{
    return fail_as_absent();
}

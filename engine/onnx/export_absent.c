/* Stands in for export.c in a build without protobuf-c. */
#include "util/status.h"

#include <rondo/model.h>

rondo_status rondo_model_export(rondo_model *model, const char *path)
{
    return FAIL(RONDO_ERROR_UNAVAILABLE,
                "this rondo was built without ONNX export; install protobuf-c (Debian's "
                "libprotobuf-c-dev and protobuf-c-compiler), and build again");
}

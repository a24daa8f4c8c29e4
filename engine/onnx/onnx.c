#include "engine/onnx/onnx.h"

#include <strings.h>

bool rondo_is_onnx_path(const char *name)
{
    const char *dot = name ? strrchr(name, '.') : NULL;
    return dot && strcasecmp(dot, ".onnx") == 0;
}

rondo_value rondo_onnx(rondo_graph *graph, const char *path, rondo_value x)
{
    if (!graph || graph->error.status != RONDO_OK)
        return -1;
    const rondo_status status =
        path ? onnx_import(graph, path, true, &x) : REFUSE("rondo_onnx: path is NULL");
    return status == RONDO_OK ? x : graph_fail(graph, status);
}

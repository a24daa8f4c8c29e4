/* Between graphs and ONNX files. */
#ifndef ENGINE_ONNX_ONNX_H
#define ENGINE_ONNX_ONNX_H

#include "engine/program/parameters.h"

#include <jansson.h>

#include <rondo/onnx.h>

/* As rondo_onnx, with its result in *x. It logs its warnings only if it `tells`. */
rondo_status onnx_import(rondo_graph *graph, const char *path, bool tells, rondo_value *x);

struct onnx_export {
    const rondo_graph *graph;
    const struct parameters *parameters; /* the graph's */
    rondo_value output;
    const char *name, *input_name, *output_name;
    json_t *properties; /* an object of strings, or NULL */
    bool takes_vectors; /* an input of one pixel has no spatial axes */
    bool per_pixel;     /* the output keeps its spatial axes even if they are all 1 */
    const float *output_mean, *output_std; /* [channels], to undo a standardisation; or NULL */
};

/* Replaces `path`. It is local, and refuses parameters that are not finite. */
rondo_status onnx_export(const struct onnx_export *what, const char *path);

#endif

/* Networks in files: ONNX import and export, and the graph that weights store.
 * docs/reference/onnx.md lists the operators. In a build without protobuf-c, import and export fail
 * with RONDO_ERROR_UNAVAILABLE. */
#ifndef RONDO_ONNX_H
#define RONDO_ONNX_H

#include <rondo/network.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RONDO_NEW_INPUT INT32_MIN

/* Appends the network of an ONNX file, and returns its output. It reads `x`, or for RONDO_NEW_INPUT
 * a new input of the shape that the file declares. Both are channels last, like all values. The
 * file's initialisers are the starting weights of any network or model that is made from the graph,
 * and keep their names and layouts. Any fault in the file is RONDO_ERROR_INPUT. */
RONDO_API rondo_value rondo_onnx(rondo_graph *graph, const char *path, rondo_value x);

/* Whether a model's name is the path of an ONNX file, as its ending tells. */
RONDO_API bool rondo_is_onnx_path(const char *name);

/* Collective; rank 0 writes. Replaces `path` with an ONNX model (opset 13) of the network's first
 * output, or if that is a loss, of what the loss reads. The model has `input`, `input_1` and so on
 * as far as it needs them, and `output`, all float32 and channels first. */
RONDO_API rondo_status rondo_network_export(rondo_network *network, const char *path);

/* Makes the graph that a weights file stores, for rondo_network_create and rondo_network_load. */
RONDO_API rondo_status rondo_graph_load(const char *weights, rondo_graph **graph);

/* A graph's values count from 0 up to this. */
RONDO_API int32_t rondo_graph_size(const rondo_graph *graph);

/* Of one sample. Set shape->size first, as RONDO_SHAPE_INIT does. */
RONDO_API rondo_status rondo_value_shape(const rondo_graph *graph, rondo_value value,
                                         rondo_shape *shape);

/* The layer that makes a value. Its pointers last until the graph changes. */
typedef struct rondo_layer_info {
    size_t size;
    const char *type; /* such as "conv"; an input's is "input" */
    const char *name; /* may be "" */
    const rondo_value *inputs;
    int input_count;
    int dimensions;       /* spatial ones, 1 to 3 */
    int64_t parameters;   /* trainable numbers */
    double multiply_adds; /* in forward's matrix products, for one sample */
} rondo_layer_info;

/* Set info->size first. */
RONDO_API rondo_status rondo_graph_layer(const rondo_graph *graph, rondo_value value,
                                         rondo_layer_info *info);

#ifdef __cplusplus
}
#endif
#endif

/* Assembling an ONNX model of opset 13.
 *
 * The builder owns all that it hands out, and copies no text: a name must be its own, or outlive
 * it. It remembers its first failure and then does nothing, so callers check only onnx_write. */
#ifndef ENGINE_ONNX_EXPORT_BUILDER_H
#define ENGINE_ONNX_EXPORT_BUILDER_H

#include "util/status.h"

struct onnx;

rondo_status onnx_create(const char *graph_name, struct onnx **result);
void onnx_destroy(struct onnx *onnx);

void onnx_property(struct onnx *onnx, const char *key, const char *value);

/* Adds an input of float32 [N, dims...], and returns its name, which after the first has its
 * number.
 */
const char *onnx_input(struct onnx *onnx, const char *name, int number, int rank,
                       const int64_t *dims);

/* Makes `value` the graph's output, of float32 [N, dims...]. */
void onnx_output(struct onnx *onnx, const char *value, const char *name, int rank,
                 const int64_t *dims);

/* Adds a float32 constant, and returns its elements to be filled in; NULL after a failure. It
 * changes a name that is taken. */
float *onnx_floats(struct onnx *onnx, const char **name, int rank, const int64_t *dims);

/* Adds a constant list of int64, and returns its name. */
const char *onnx_integers(struct onnx *onnx, int count, const int64_t *values);

/* The same, but returns its elements to be filled in; NULL after a failure. */
int64_t *onnx_new_integers(struct onnx *onnx, int64_t count, const char **name);

/* Adds a float32 constant with `value` everywhere, and returns its name. */
const char *onnx_filled(struct onnx *onnx, int rank, const int64_t *dims, float value);

/* Adds a node, and returns its output's name, which begins with `scope`. NULL ends `inputs`. */
const char *onnx_node(struct onnx *onnx, const char *scope, const char *operation,
                      const char *const *inputs);

/* Attributes of the newest node. */
void onnx_set_real(struct onnx *onnx, const char *name, float value);
void onnx_set_text(struct onnx *onnx, const char *name, const char *value);
void onnx_set_integer(struct onnx *onnx, const char *name, int64_t value);
void onnx_set_integers(struct onnx *onnx, const char *name, int count, const int64_t *values);

rondo_status onnx_write(const struct onnx *onnx, const char *path);

#endif

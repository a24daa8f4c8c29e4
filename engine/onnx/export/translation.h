/* Translating layers into ONNX's operators. Nothing is folded, so the constants are the weights
 * file's tensors under their own names. */
#ifndef ENGINE_ONNX_EXPORT_TRANSLATION_H
#define ENGINE_ONNX_EXPORT_TRANSLATION_H

#include "engine/onnx/export/builder.h"
#include "engine/onnx/onnx.h"

/* rondo's values all have five axes. ONNX's are [N,C] and then only the last spatial ones. */
struct tensor {
    const char *name;
    int dimensions;
};

struct translation {
    const struct onnx_export *what;
    float *host; /* the parameters' values */
    struct onnx *onnx;
    struct tensor *tensors;  /* [the graph's nodes] */
    const struct node *node; /* in hand */
};

#define EMIT(t, operation, ...)                                                         \
    onnx_node((t)->onnx, (t)->node->layer.name ? (t)->node->layer.name : "", operation, \
              (const char *const[]){__VA_ARGS__, NULL})

struct translator {
    const struct layer_type *type; /* NULL ends a list */
    struct tensor (*translate)(struct translation *t);
};

extern const struct translator elementwise_translators[], spatial_translators[];

/* ONNX's dims of one sample, of which there are 1 + `dimensions`. */
struct sample_dims {
    int64_t at[1 + AXES];
};

static inline struct sample_dims sample_dims(struct shape shape, int dimensions)
{
    struct sample_dims dims = {{shape.c}};
    for (int i = 0; i < dimensions; i++)
        dims.at[1 + i] = shape_extent(shape, AXES - dimensions + i);
    return dims;
}

static inline struct tensor input_of(const struct translation *t, int index)
{
    return t->tensors[t->node->inputs[index]];
}

/* To [N, dims...]. */
const char *reshaped(struct translation *t, const char *x, int rank, const int64_t *dims);

/* An input, with axes of size 1 added or dropped so that it has so many spatial ones. */
const char *input_as(struct translation *t, int index, int dimensions);

/* A parameter of the layer in hand, in the layer's own shape or in this one. */
const char *parameter_constant(struct translation *t, int index);
const char *parameter_constant_as(struct translation *t, int index, int rank, const int64_t *dims);

/* The same, shaped to broadcast along the channels. */
const char *channel_constant(struct translation *t, int index, int dimensions);

const char *scalar(struct translation *t, double value);

#endif

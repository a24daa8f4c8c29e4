/* Tensors written as JSON. A tree of values would take tens of bytes for each pixel, so the input's
 * "data" is kept from the JSON library, and read straight into the tensor. */
#ifndef SERVE_PROTOCOL_TENSOR_TEXT_H
#define SERVE_PROTOCOL_TENSOR_TEXT_H

#include "serve/base.h"

#include <rondo/model.h>

enum { ENVELOPE_LIMIT = 16 << 10 };

struct span {
    const char *start;
    int64_t bytes;
};

/* A request's JSON, with "[]" in place of its first input's "data". */
struct envelope {
    char text[ENVELOPE_LIMIT];
    int64_t bytes;
    struct span data; /* from bracket to bracket; its start is NULL if there is none */
};

/* Checks nothing but the size of what is left. There must be a NUL somewhere after the JSON. */
rondo_status envelope_cut(struct span json, struct envelope *envelope);

/* Fills `pixels`, [images, H, W, C], from an envelope's data. That is flat, or nested by the axes
 * down to any depth, so data in another order of axes is refused. */
rondo_status tensor_text_read(struct span data, const rondo_model_info *model, int64_t images,
                              void *pixels);

#endif

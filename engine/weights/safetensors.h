/* The safetensors format: a little-endian 64-bit length, a JSON header of that length, then the
 * tensors' bytes. The format has no checksum, so rondo keeps one in the metadata. */
#ifndef ENGINE_WEIGHTS_SAFETENSORS_H
#define ENGINE_WEIGHTS_SAFETENSORS_H

#include "util/status.h"

#include <jansson.h>
#include <stdio.h>

enum { SAFETENSORS_MAX_RANK = 8 };

struct stored_tensor {
    const char *name;
    const char *type; /* the format's name, such as "F32" */
    int rank;
    int64_t dims[SAFETENSORS_MAX_RANK];
    int64_t elements;
    int64_t begin, end; /* bytes, from the end of the header */
    const void *data;   /* only for writing */
    char alias[64];     /* torchvision's name for it, or ""; see tensor_names.h */
    bool beside;        /* it lies beside a ResNet, and is no part of that */
};

struct safetensors {
    const char *path;
    FILE *file;
    json_t *header;
    int64_t data_begin;
    struct stored_tensor *tensors; /* in the order of their bytes */
    int64_t count;
};

/* Reads and checks the header. `path` must outlive the file. Close it also after a failure. */
rondo_status safetensors_open(const char *path, struct safetensors *file);
void safetensors_close(struct safetensors *file);

/* A value of the metadata, or NULL. */
const char *safetensors_metadata(const struct safetensors *file, const char *key);

/* Reads every tensor, if the metadata has a checksum to compare them with. */
rondo_status safetensors_verify(const struct safetensors *file);

/* Points *values at a new array of a tensor's numbers, to be released with free. */
rondo_status safetensors_read(const struct safetensors *file, const struct stored_tensor *tensor,
                              double **values);

/* Replaces `path`. Each tensor needs its name, type, dims and data; put wider types first, so that
 * all are aligned. `metadata` is an object of strings, and gains the checksum. */
rondo_status safetensors_write(const char *path, struct stored_tensor *tensors, int64_t count,
                               json_t *metadata);

#endif

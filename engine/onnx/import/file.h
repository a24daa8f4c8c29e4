/* An ONNX file and the numbers of its tensors. Nothing in it is trusted. */
#ifndef ENGINE_ONNX_IMPORT_FILE_H
#define ENGINE_ONNX_IMPORT_FILE_H

#include "util/status.h"

#include <jansson.h>
#include <onnx.pb-c.h>

enum { MAX_RANK = 8 };

struct dims {
    int rank;
    int64_t at[MAX_RANK];
};

struct onnx_file {
    const char *path;
    Onnx__Model *model; /* it has a graph */
    int64_t parser_budget;
    json_t *external_bytes; /* how many have been checked so far, by file */
};

/* Close it also after a failure. */
rondo_status onnx_file_open(const char *path, struct onnx_file *file);
void onnx_file_close(struct onnx_file *file);

/* A graph in an attribute, or NULL. Release it with onnx__graph__free_unpacked. */
Onnx__Graph *onnx_file_parse_graph(struct onnx_file *file, ProtobufCBinaryData bytes);

/* Fails unless no size is negative, and their product is far from overflowing. */
rondo_status dims_check(const struct dims *dims);

/* The product of the sizes from axis `first` up to `end`. */
int64_t dims_product(const struct dims *dims, int first, int end);

static inline int64_t dims_count(const struct dims *dims)
{
    return dims_product(dims, 0, dims->rank);
}

/* "[2,3]", for messages. */
struct dims_text {
    char text[MAX_RANK * 21 + 3];
};
struct dims_text format_dims(const struct dims *dims);

bool element_is_real(int element);
bool element_is_known(int element);

/* Checks that the file really has all of a tensor's numbers, without reading them. Once each. */
rondo_status tensor_check(struct onnx_file *file, const Onnx__Tensor *tensor, struct dims *dims);

/* Reads a checked tensor into whichever of the two arrays is not NULL. */
rondo_status tensor_read(const struct onnx_file *file, const Onnx__Tensor *tensor, double *doubles,
                         float *floats);

/* The value of a key, or NULL. */
const char *property_of(Onnx__Property *const *properties, size_t count, const char *key);

#endif

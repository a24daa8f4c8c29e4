/* Making cuDNN's descriptors from lists of attributes. */
#ifndef LAYERS_CONV_CUDA_CUDNN_DESCRIPTORS_H
#define LAYERS_CONV_CUDA_CUDNN_DESCRIPTORS_H

#include "layers/conv/cuda/cudnn/library.h"
#include "util/numeric.h"

/* One with a count of 0 is left unset. */
struct cudnn_attribute {
    unsigned name, type;
    int64_t count;
    const void *values;
};

/* clang-format off */
#define ENUM_ATTRIBUTE(name, type, value) {(name), (type), 1, &(unsigned){(value)}}
#define BOOL_ATTRIBUTE(name, value) {(name), CUDNN_TYPE_BOOLEAN, 1, &(bool){(value)}}
#define FLOAT_ATTRIBUTE(name, value) {(name), CUDNN_TYPE_FLOAT, 1, &(float){(value)}}
#define INT64_ATTRIBUTE(name, value) {(name), CUDNN_TYPE_INT64, 1, &(int64_t){(value)}}
#define ARRAY_ATTRIBUTE(name, array) {(name), CUDNN_TYPE_INT64, COUNT_OF(array), (array)}
/* These leave out a NULL. */
#define POINTER_ATTRIBUTE(name, type, pointer) {(name), (type), (pointer) != NULL, &(pointer)}
#define DESCRIPTOR_ATTRIBUTE(name, descriptor) \
    POINTER_ATTRIBUTE(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, descriptor)
/* clang-format on */

/* Descriptors that may refer to each other, and so are destroyed together. Starts as all zeros. */
struct cudnn_descriptors {
    void **list; /* with NULL for one that was taken out */
    int count;
    /* The first failure. From then on nothing is made, so a run of calls is checked once. */
    rondo_status status;
};

/* An empty descriptor, for cuDNN to fill; or NULL after a failure. */
void *cudnn_create(struct cudnn_descriptors *owner, unsigned kind);

/* A finalised descriptor with an array's attributes; or NULL after a failure. */
#define CUDNN_DESCRIBE(owner, kind, attributes) \
    cudnn_describe((owner), (kind), (attributes), COUNT_OF(attributes))
void *cudnn_describe(struct cudnn_descriptors *owner, unsigned kind,
                     const struct cudnn_attribute *attributes, int count);

/* Leaves all zeros. */
void cudnn_destroy(struct cudnn_descriptors *owner);

#endif
